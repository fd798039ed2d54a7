"""The .xlsx writer against the libraries that other frameworks write workbooks with, in their quickest modes.

    pip install xlsxwriter
    python -m benchmarks.xlsx

Only the writing is timed, as the best CPU time of three. Bombyx's time includes decoding the rows from JSON.
"""

import importlib.util
import random
import tempfile
import time
from pathlib import Path

import msgspec
import openpyxl
from python_calamine import load_workbook

from bombyx.outputs.xlsx import Workbook

WORDS = (Path(__file__).parent.parent / "README.md").read_text("utf-8").replace("=", "").split()


def rows_of(count, words):
    rng = random.Random(1)
    return [
        {
            "sku": f"{n:07}",
            "name": " ".join(rng.choices(WORDS, k=4)),
            "url": f"https://shop.test/p/{n}?a=1&b=2",
            "price": rng.randint(1, 9999) / 100,
            "stock": n % 50,
            "new": n % 2 == 0,
            "text": " ".join(rng.choices(WORDS, k=words)),
        }
        for n in range(count)
    ]


def with_bombyx(rows, path):
    document = Workbook(path)
    document.open()
    document.write(msgspec.json.Encoder().encode_lines(rows))
    document.build(path)
    document.close()


def with_openpyxl(rows, path):
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(list(rows[0]))
    for row in rows:
        sheet.append(list(row.values()))
    book.save(path)


def with_xlsxwriter(rows, path):
    import xlsxwriter

    options = {"constant_memory": True, "strings_to_urls": False, "strings_to_formulas": False}
    with xlsxwriter.Workbook(path, options) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, rows[0])
        for number, row in enumerate(rows, 1):
            sheet.write_row(number, 0, row.values())


def seconds(write, rows, path):
    times = []
    for _ in range(3):
        start = time.process_time()
        write(rows, path)
        times.append(time.process_time() - start)
    cells = load_workbook(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert cells == [list(rows[0]), *(list(row.values()) for row in rows)], (
        f"{write.__name__} wrote other cells"
    )
    return min(times)


def main():
    peers = [with_openpyxl, *[with_xlsxwriter] * bool(importlib.util.find_spec("xlsxwriter"))]
    with tempfile.TemporaryDirectory() as folder:
        for count, words in ((200, 20), (20_000, 20), (2_000, 800)):
            rows, path = rows_of(count, words), Path(folder, "o.xlsx")
            ours = seconds(with_bombyx, rows, path)
            ratios = [f"{seconds(peer, rows, path) / ours:.1f} times {peer.__name__[5:]}" for peer in peers]
            print(f"{count:,} rows with {words} words: {ours:.3f} s; as fast as {', '.join(ratios)}")


if __name__ == "__main__":
    main()
