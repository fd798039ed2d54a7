"""The chart in docs/benchmarks.md."""

_COLOURS = {"bombyx": "#0a7d8c", "floor": "#c9ced4"}


def chart(everything) -> str:
    """Bars of pages per CPU-second, each workload on its own scale."""
    shapes, y = [], 44
    for workload, results in everything.items():
        rates = {name: 1 / result.cpu_per_page for name, result in results.items() if ":" not in name}
        shapes.append(f'<text x="12" y="{y + 12}" font-weight="bold">{workload.title}</text>')
        for crawler, rate in sorted(rates.items(), key=lambda pair: -pair[1]):
            colour = _COLOURS.get(crawler, "#8a929b")
            width = 380 * rate / max(rates.values())
            shapes += [
                f'<text x="262" y="{y + 12}" text-anchor="end">{crawler}</text>',
                f'<rect x="270" y="{y + 2}" width="{width:.0f}" height="12" fill="{colour}"/>',
                f'<text x="{276 + width:.0f}" y="{y + 12}">{rate:,.0f}</text>',
            ]
            y += 16
        y += 12
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{y}" font-family="sans-serif" font-size="12">'
        '<rect width="100%" height="100%" fill="white"/>'
        '<text x="12" y="24" font-size="15">Pages per CPU-second (the floor is a bare loop, with no framework)</text>\n'
        + "\n".join(shapes)
        + "\n</svg>\n"
    )
