site_name: Bombyx
site_dir: build/site
use_directory_urls: false
exclude_docs: "*.py"
theme:
  name: readthedocs
  highlightjs: false  # it would come from another site
validation:
  anchors: warn
  not_found: info  # some links lead into the checkout, and a test follows those
nav:
  - index.md
  - tutorial.md
  - recipes.md
  - No code: [command-line.md, products.md, examples.md, markdown.md]
  - Spiders: [spiders.md, selectors.md, links.md, logins.md, rendering.md, outputs.md, from-scrapy.md]
  - Running: [exit-0.md, report.md, jobs.md, nightly.md, projects.md, networking.md, settings.md, scaling.md, windows.md]
  - reference.md
  - benchmarks.md
  - architecture.md
