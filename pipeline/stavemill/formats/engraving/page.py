"""Size and space the staves so that whole lines of music fill an A4 page."""

_WIDTH, _HEIGHT, _MARGIN, _TITLE_HEIGHT = 210, 297, 15, 25
"""In millimetres."""
# In heights of a staff: what one takes with its ledger lines and marks, and the further gap between two lines.
_STAFF_ROOM, _LINE_GAP = 3.0, 0.5
_LARGEST_STAFF, _BAND_STAFF, _SMALLEST_STAFF = 7.0, 4.2, 2.0
"""In millimetres. A band's parts seldom rest together, so its bars are wide, and need small staves."""
_TENTHS = 40
"""MusicXML's unit, in the height of a staff."""


def page_defaults(n_staves: int) -> str:
    height = _HEIGHT - 2 * _MARGIN - _TITLE_HEIGHT
    line = _STAFF_ROOM * n_staves + _LINE_GAP
    wanted = max(_BAND_STAFF, _LARGEST_STAFF - 0.6 * max(n_staves - 2, 0))
    n_lines = max(1, round(height / (wanted * line)))
    millimetres = max(_SMALLEST_STAFF, min(wanted, height / (n_lines * line)))
    # Spare room goes between the staves. Some is left, since a program moves staves apart where notes collide.
    gap = max((height / (n_lines * millimetres) - _LINE_GAP) / n_staves - 1.15, 1.5)

    def tenths(tag: str, staves: float) -> str:
        return f"<{tag}>{_TENTHS * staves:.0f}</{tag}>"

    size = tenths("page-height", _HEIGHT / millimetres) + tenths("page-width", _WIDTH / millimetres)
    margins = "".join(
        tenths(f"{side}-margin", _MARGIN / millimetres) for side in ("left", "right", "top", "bottom")
    )
    return (
        f"<defaults><scaling><millimeters>{millimetres:.2f}</millimeters><tenths>{_TENTHS}</tenths></scaling>"
        f'<page-layout>{size}<page-margins type="both">{margins}</page-margins></page-layout>'
        f"<system-layout>{tenths('system-distance', gap + _LINE_GAP)}</system-layout>"
        f"<staff-layout>{tenths('staff-distance', gap)}</staff-layout></defaults>\n"
    )
