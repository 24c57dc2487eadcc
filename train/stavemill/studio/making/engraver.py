"""A program: MusicXML comes in, and a JSON list of SVG pages goes out. Its argument is their width in pixels."""

import json
import sys

import verovio

_PIXELS_A_UNIT = 0.3


def main() -> None:
    toolkit = verovio.toolkit()
    toolkit.setOptions(
        {
            "inputFrom": "musicxml",
            "pageWidth": max(1300, round(int(sys.argv[1]) / _PIXELS_A_UNIT)),
            "pageHeight": 6000,
            "adjustPageHeight": True,
            "svgViewBox": True,
            "svgFormatRaw": True,
            "header": "none",  # The page shows the title, and Verovio prints a score's credits over one another.
            "footer": "none",
        }
    )
    if not toolkit.loadData(sys.stdin.buffer.read().decode()):
        sys.exit(1)
    json.dump([toolkit.renderToSVG(page + 1) for page in range(toolkit.getPageCount())], sys.stdout)


if __name__ == "__main__":
    main()
