"""The README's bar chart."""

COLOURS = {"lmwire": "#0969da", "lm15": "#8c959f", "vendor SDK": "#c8d1da"}
LEFT, WIDTH, BAR, GAP = 140, 400, 18, 14


def draw(rows):
    """`rows` maps a dialect to each reader's µs a frame."""
    scale = WIDTH / max(time for times in rows.values() for time in times.values())
    shapes, y = [], 44
    for dialect, times in rows.items():
        shapes.append(f'<text x="16" y="{y + 13}" font-weight="600">{dialect}</text>')
        for name in (name for name in COLOURS if name in times):
            width = times[name] * scale
            shapes += [
                f'<rect x="{LEFT}" y="{y}" width="{width:.0f}" height="{BAR - 2}" '
                f'fill="{COLOURS[name]}"/>',
                f'<text x="{LEFT + width + 6:.0f}" y="{y + 13}">{name} {times[name]:.1f}</text>',
            ]
            y += BAR
        y += GAP
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="680" height="{y}" '
            'font-family="sans-serif" font-size="12" fill="#1f2328">',
            '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
            '<text x="16" y="26" font-size="14">CPU µs a frame, from bytes to the final response, '
            "one frame a read. Shorter is better.</text>",
            *shapes,
            "</svg>\n",
        ]
    )
