"""A picture of a rig at one moment. It needs Pillow, so nothing that runs on the Pi imports it."""

import math
from dataclasses import replace

from PIL import Image, ImageDraw

from upright.sim.equations import GRAVITY
from upright.sim.rig import Rig
from upright.sim.rig_file import load_rig

PAPER, FRAME, FAINT = "#ffffff", "#5b6470", "#d5d9de"
BODY, POLE, COMMAND, STOP = "#2563a8", "#e8890c", "#2e9460", "#c23b3b"
OVERSAMPLING = 2  # Pillow draws without anti-aliasing
VIEW_RAD = 0.45  # how far from above a rotary rig is seen
ROD = 1.5  # a uniform rod's length, over that of the simple pendulum that swings like it

Point = tuple[float, float]


class Canvas:
    """Points are in metres from the picture's middle, with y upwards. Widths are shares of its height."""

    def __init__(self, size: tuple[int, int], half_width_m: float, half_height_m: float) -> None:
        self.image = Image.new("RGB", (OVERSAMPLING * size[0], OVERSAMPLING * size[1]), PAPER)
        self.pen = ImageDraw.Draw(self.image)
        self.scale = 0.43 * min(self.image.width / half_width_m, self.image.height / half_height_m)

    def pixel(self, point: Point) -> Point:
        return self.image.width / 2 + self.scale * point[0], 0.47 * self.image.height - self.scale * point[1]

    def line(self, points: list[Point], colour: str, width: float) -> None:
        self.pen.line([*map(self.pixel, points)], colour, round(width * self.image.height), joint="curve")
        for end in (points[0], points[-1]):
            self.dot(end, colour, width)

    def dot(self, point: Point, colour: str, width: float) -> None:
        (x, y), radius = self.pixel(point), width * self.image.height / 2
        self.pen.ellipse((x - radius, y - radius, x + radius, y + radius), colour)

    def box(self, centre: Point, colour: str, width: float, height: float) -> None:
        (x, y), unit = self.pixel(centre), self.image.height / 2
        corners = (x - width * unit, y - height * unit, x + width * unit, y + height * unit)
        self.pen.rounded_rectangle(corners, 0.015 * unit, colour)

    def gauge(self, command: float) -> None:
        middle, half, y = self.image.width / 2, 0.15 * self.image.width, 0.965 * self.image.height
        for left, right, colour in ((-1, 1, FAINT), (0, command, COMMAND)):
            self.pen.line([(middle + half * left, y), (middle + half * right, y)], colour, self.image.height // 60)


def draw_frame(
    rig: Rig | None, position: float, angle: float, command: float = 0.0, size: tuple[int, int] = (480, 360)
) -> Image.Image:
    """The rig to scale, with its end stops in red and the command as a bar below it.

    The cart preset stands in for no rig, and the preset of its kind lends a pole to a rig without dynamics.
    """
    rig = rig or load_rig("cart")
    if rig.dynamics is None:
        rig = replace(load_rig(rig.kind), travel=rig.travel)
    canvas = (_cart if rig.kind == "cart" else _rotary)(rig, position, angle, size)
    canvas.gauge(command)
    return canvas.image.reduce(OVERSAMPLING)


def _cart(rig: Rig, position: float, angle: float, size: tuple[int, int]) -> Canvas:
    pole_m = ROD * GRAVITY / rig.model().pole_gravity
    canvas = Canvas(size, rig.travel + 0.8 * pole_m, pole_m)
    end_m = rig.travel + 0.066 * canvas.image.height / canvas.scale  # where the cart's side touches
    canvas.line([(-end_m, 0), (end_m, 0)], FRAME, 0.01)
    for side in (-1, 1):
        canvas.box((side * end_m, 0), STOP, 0.012, 0.07)
    canvas.box((position, 0), BODY, 0.12, 0.06)
    _pole(canvas, (position, 0), (position + pole_m * math.sin(angle), pole_m * math.cos(angle)))
    return canvas


def _rotary(rig: Rig, position: float, angle: float, size: tuple[int, int]) -> Canvas:
    model = rig.model()
    pole_m, arm_m = ROD * GRAVITY / model.pole_gravity, GRAVITY * model.pole_coupling / model.pole_gravity
    canvas = Canvas(size, math.hypot(arm_m, pole_m), pole_m * math.cos(VIEW_RAD) + arm_m * math.sin(VIEW_RAD))

    def seen(turn: float, out: float, sideways: float = 0.0, up: float = 0.0) -> Point:
        """At a turn of 0 the arm points at the viewer."""
        sin, cos = math.sin(turn), math.cos(turn)
        return out * sin + sideways * cos, up * math.cos(VIEW_RAD) - (out * cos - sideways * sin) * math.sin(VIEW_RAD)

    sweep, foot = min(rig.travel, math.pi), seen(0, 0, up=-1.05 * pole_m)
    hinge, tip = seen(position, arm_m), seen(position, arm_m, pole_m * math.sin(angle), pole_m * math.cos(angle))
    canvas.line([seen(sweep * step / 40, arm_m) for step in range(-40, 41)], FAINT, 0.007)
    for side in (-1, 1) if math.isfinite(rig.travel) else ():
        canvas.dot(seen(side * rig.travel, arm_m), STOP, 0.022)
    if behind := math.cos(position) < 0:
        _pole(canvas, hinge, tip)
    canvas.line([foot, (0, 0)], FRAME, 0.045)
    canvas.box(foot, FRAME, 0.22, 0.045)
    canvas.dot((0, 0), BODY, 0.06)
    canvas.line([(0, 0), hinge], BODY, 0.026)
    if not behind:
        _pole(canvas, hinge, tip)
    return canvas


def _pole(canvas: Canvas, hinge: Point, tip: Point) -> None:
    canvas.line([hinge, tip], POLE, 0.02)
    canvas.dot(hinge, POLE, 0.034)
    canvas.dot(hinge, PAPER, 0.014)
