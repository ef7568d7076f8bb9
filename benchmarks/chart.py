"""Bars of seconds as an SVG, with a panel for each workload."""

PANEL, ROW, LABEL, LONGEST = 300, 26, 84, 150


def chart(panels):
    """`panels` maps a title to each contestant's seconds."""
    width, height = PANEL * len(panels), ROW * (2 + max(map(len, panels.values())))
    parts = [f'<rect width="{width}" height="{height}" rx="8" fill="#fff"/>']
    for column, (title, seconds) in enumerate(panels.items()):
        left = PANEL * column + 14
        parts.append(f'<text x="{left}" y="{ROW}" font-weight="bold">{title}</text>')
        for row, (name, time) in enumerate(seconds.items(), 2):
            length, y = round(LONGEST * time / max(seconds.values()), 1), ROW * row
            colour = "#2f5fd0" if name == "volery" else "#aab1bd"
            parts += [
                f'<text x="{left}" y="{y}">{name}</text>',
                f'<rect x="{left + LABEL}" y="{y - 13}" width="{length}" height="17" '
                f'fill="{colour}"/>',
                f'<text x="{left + LABEL + length + 6}" y="{y}">{time:.2f} s</text>',
            ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
        'font-family="sans-serif" font-size="13" fill="#1b1f27">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])
