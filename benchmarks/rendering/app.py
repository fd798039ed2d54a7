"""A React shop: each page loads 530 KB of scripts and styles, and draws its products from one JSON answer."""

import json
import shutil
import subprocess
from pathlib import Path

from benchmarks.processes import HERE

PRODUCTS_PER_PAGE = 20

_LIBRARIES = HERE.parent / "tests" / "front_ends"
_ASSETS = [
    "bootstrap/dist/css/bootstrap.min.css",
    "react/umd/react.production.min.js",
    "react-dom/umd/react-dom.production.min.js",
    "lodash/lodash.min.js",
    "bootstrap/dist/js/bootstrap.bundle.min.js",
]
_APP = """
const h = React.createElement;
function Shop() {
  const [products, setProducts] = React.useState();
  React.useEffect(() => {
    fetch(location.pathname.replace(".html", ".json")).then(answer => answer.json()).then(setProducts);
  }, []);
  if (!products) return h("p", null, "Loading");
  return h("main", {className: "container"}, _.sortBy(products, "id").map(({id, name, text}) =>
    h("article", {key: id, className: "product card", "data-id": id}, h("h3", null, name), h("p", null, text))));
}
ReactDOM.createRoot(document.querySelector("#root")).render(h(Shop));
"""


def write(folder: Path, pages: int) -> None:
    if not (_LIBRARIES / "node_modules").exists():
        subprocess.run(["npm", "install", "--silent"], cwd=_LIBRARIES, check=True)
    (folder / "assets").mkdir(parents=True)
    for asset in _ASSETS:
        shutil.copy(_LIBRARIES / "node_modules" / asset, folder / "assets")
    (folder / "assets/app.js").write_text(_APP)
    style, *scripts = [Path(asset).name for asset in [*_ASSETS, "app.js"]]
    markup = f'<!doctype html><title>Shop</title><link rel=icon href="data:,"><link rel=stylesheet href=assets/{style}>'
    markup += "<div id=root></div>" + "".join(f"<script src=assets/{name}></script>" for name in scripts)
    for page in range(pages):
        numbers = range(page * PRODUCTS_PER_PAGE, (page + 1) * PRODUCTS_PER_PAGE)
        products = [{"id": n, "name": f"Product {n}", "text": "raw silk yarn " * 17} for n in numbers]
        (folder / f"{page}.html").write_text(markup)
        (folder / f"{page}.json").write_text(json.dumps(products))


def check(output: Path, pages: int) -> None:
    """Stop unless the file has every row, and each once."""
    rows = sorted((int(row["id"]), row["name"]) for row in map(json.loads, output.read_text().splitlines()))
    if rows != [(n, f"Product {n}") for n in range(pages * PRODUCTS_PER_PAGE)]:
        raise SystemExit(
            f"{output.name} has {len(rows)} rows, and not the {pages * PRODUCTS_PER_PAGE} of the site"
        )
