"""Small documents, made as the tests need them."""

import subprocess
import zlib

from helpers import program

SCAN = b"q 600 0 0 800 0 0 cm /Picture Do Q"


def text(*lines, mode=0):
    """A page's content: a heading, and lines under it. `mode` 3 is the unseen text that OCR adds to a scan."""
    escaped = [line.replace("\\", r"\\").replace("(", r"\(").replace(")", r"\)") for line in lines]
    shown = "".join(
        f"/F {11 if n else 22} Tf 0 -{14 if n > 1 else 40} Td ({line}) Tj " for n, line in enumerate(escaped)
    )
    return f"BT {mode} Tr 50 780 Td {shown} ET".encode()


def prose(topic):
    return text(
        f"On {topic}", *(f"Line {n} tells of the {topic}, and of how it is done today." for n in range(8))
    )


def pdf(*pages, locked=False):
    def stream(data, more=b""):
        packed = zlib.compress(data)
        return b"<< /Filter /FlateDecode /Length %d %s >>\nstream\n%s\nendstream" % (
            len(packed),
            more,
            packed,
        )

    picture = b"/Subtype /Image /Width 1200 /Height 1600 /ColorSpace /DeviceGray /BitsPerComponent 1"
    kids = b" ".join(b"%d 0 R" % (6 + 2 * n) for n in range(len(pages)))
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        b"<< /Type /Pages /Kids [%s] /Count %d >>" % (kids, len(pages)),
        b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
        stream(bytes(150 * 1600), picture),
        b"<< /Filter /Standard /V 1 /R 2 /P -4 /O <%s> /U <%s> >>" % (b"ab" * 32, b"cd" * 32),
    ]
    for content in pages:
        used = b"/Font << /F 3 0 R >>" + b" /XObject << /Picture 4 0 R >>" * (SCAN in content)
        page = b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] /Resources << %s >> /Contents %d 0 R >>"
        objects += page % (used, len(objects) + 2), stream(content)
    file, places = b"%PDF-1.4\n", b""
    for number, each in enumerate(objects, 1):
        places += b"%010d 00000 n \n" % len(file)
        file += b"%d 0 obj\n%s\nendobj\n" % (number, each)
    size, lock = len(objects) + 1, b"/Encrypt 5 0 R /ID [<00> <00>]" * locked
    table = b"xref\n0 %d\n0000000000 65535 f \n%s" % (size, places)
    return (
        file
        + table
        + b"trailer\n<< /Size %d /Root 1 0 R %s >>\nstartxref\n%d\n%%%%EOF\n" % (size, lock, len(file))
    )


def by_pandoc(markdown, kind):
    command = [
        program("pandoc"),
        "--standalone",
        "--metadata=pagetitle:x",
        "--slide-level=1",
        "-t",
        kind,
        "-o",
        "-",
    ]
    return subprocess.run(command, input=markdown.encode(), capture_output=True, check=True).stdout
