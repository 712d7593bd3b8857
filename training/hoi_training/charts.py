"""A curve of percentages, as an SVG file."""

from collections.abc import Sequence

LEFT, TOP, WIDTH, HEIGHT = 70, 20, 480, 300


def percent_curve(points: Sequence[tuple[float, float]], x_title: str, y_title: str) -> str:
    """Both coordinates of a point are fractions. The titles are markup."""
    bottom, places = TOP + HEIGHT, [(LEFT + x * WIDTH, TOP + (1 - y) * HEIGHT) for x, y in points]
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for percent in range(0, 101, 10):
        x, y = LEFT + percent * WIDTH // 100, bottom - percent * HEIGHT // 100
        parts += [
            f'<path d="M{x} {TOP}V{bottom}M{LEFT} {y}h{WIDTH}" stroke="#ddd"/>',
            f'<text x="{x}" y="{bottom + 20}">{percent}</text>',
            f'<text x="{LEFT - 8}" y="{y + 5}" text-anchor="end">{percent}</text>',
        ]
    line = " ".join(f"{x:.1f},{y:.1f}" for x, y in places)
    parts += [
        f'<polyline points="{line}" fill="none" stroke="#0072b2" stroke-width="2"/>',
        *(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2.5" fill="#0072b2"/>' for x, y in places),
        f'<text x="{LEFT + WIDTH // 2}" y="{bottom + 46}">{x_title} (%)</text>',
        f'<text transform="translate(22 {TOP + HEIGHT // 2}) rotate(-90)">{y_title} (%)</text>',
    ]
    size = f'width="{LEFT + WIDTH + 30}" height="{bottom + 60}"'
    style = 'font-family="sans-serif" font-size="14" text-anchor="middle"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', *parts, "</svg>\n"])
