"""Draws the arm and its table from the joint values."""

from functools import lru_cache
from math import dist
from typing import Literal, NamedTuple

import cv2
import numpy as np

from recorder.meta.profile.rig import Size
from recorder.sim.world.arm import HAND, SHOULDER_HEIGHT, WIDEST_GRIP, Point, Skeleton, forward
from recorder.sim.world.canvas import CORNERS, FACES, Canvas, Color, Points, RgbImage, shade, yaw_axes
from recorder.sim.world.motion import CUBE_SIZE, WorldState

View = Literal["front", "side", "above", "wrist"]

DEFAULT_SIZE: Size = (640, 480)
FIXED_VIEWS: dict[View, tuple[float, float]] = {"front": (-0.25, 0.4), "side": (-1.0, 0.42), "above": (0.0, 1.0)}
"""Bearing and elevation of each camera that is not mounted on the arm."""

WALL = (214, 221, 230)
WOOD = (205, 170, 125)
MAT = (62, 112, 104)
SHADOW = 0.76  # of the mat's brightness
SHELL = (244, 245, 248)
ACCENT = (255, 150, 40)
METAL = (72, 77, 88)
CUBE = (238, 58, 52)
BIN = (70, 135, 245)

BIN_SIZE = (0.105, 0.105, 0.045)
FINGER_SIZE = (0.016, 0.008, 0.062)
MAT_X, MAT_Y = (-0.1, 0.4), (-0.35, 0.35)
GRID = np.array(
    [[(x, y, 0) for y in MAT_Y] for x in np.linspace(*MAT_X, 11)]
    + [[(x, y, 0) for x in MAT_X] for y in np.linspace(*MAT_Y, 15)]
)


class Prop(NamedTuple):
    """A box on the table that the arm does not touch."""

    centre: Point
    size: Point
    color: Color


class Setting(NamedTuple):
    """What the images show, apart from the motion."""

    cube: Color = CUBE
    bin: Color = BIN
    mat: Color = MAT
    cube_size: Point = (CUBE_SIZE, CUBE_SIZE, CUBE_SIZE)
    props: tuple[Prop, ...] = ()


USUAL_SETTING = Setting()


def draw(
    world: WorldState,
    view: View = "front",
    size: Size = DEFAULT_SIZE,
    clock_s: float = 0.0,
    setting: Setting = USUAL_SETTING,
) -> RgbImage:
    """Returns an RGB image. It shows `clock_s`, so that images differ even while the arm rests."""
    skeleton = forward(world.joints)
    hand_axes = _hand_axes(skeleton, world.joints.pan + world.joints.roll)
    if view == "wrist":
        canvas = _wrist_canvas(_plain(size, WOOD).copy(), skeleton, hand_axes)
        _draw_mat_and_base(canvas, setting.mat)
    else:
        canvas = _fixed_canvas(_room(view, size, setting.mat).copy(), view)
    _draw_shadows(canvas, world, skeleton, shade(setting.mat, SHADOW))
    for prop in setting.props:
        canvas.box(prop.centre, prop.size, yaw_axes(0), prop.color)
    binned = dist(world.cube[:2], world.bin[:2]) < BIN_SIZE[0] / 2 and world.cube[2] < BIN_SIZE[2]
    _draw_bin(canvas, world, setting, binned)
    if view != "wrist":
        _draw_upper_arm(canvas, skeleton)
    _draw_hand(canvas, world, skeleton, hand_axes, setting, with_cube=not binned)
    if view != "wrist":
        _draw_forearm(canvas, skeleton)
    _draw_clock(canvas.image, clock_s)
    return canvas.image


def _hand_axes(skeleton: Skeleton, yaw: float) -> Points:
    """Three axes as rows: out of the back of the hand, along the fingers' opening, and from tips to wrist."""
    up = np.subtract(skeleton.wrist, skeleton.tip) / HAND
    level = yaw_axes(yaw)[:2]
    return np.vstack([level - np.outer(level @ up, up), up])


def _fixed_canvas(image: RgbImage, view: View) -> Canvas:
    bearing, elevation = FIXED_VIEWS[view]
    outward, right, up = yaw_axes(bearing)
    target = np.array([0.14, -0.01, 0.115])
    return Canvas(image, target + 0.85 * (np.cos(elevation) * outward + np.sin(elevation) * up), target, right, 1.7)


def _wrist_canvas(image: RgbImage, skeleton: Skeleton, hand_axes: Points) -> Canvas:
    eye, target = skeleton.tip + np.array([(0.06, 0, 0.095), (0.018, 0, 0)]) @ hand_axes
    return Canvas(image, eye, target, -hand_axes[1], 0.8)


@lru_cache(maxsize=16)
def _plain(size: Size, color: Color) -> RgbImage:
    return np.full((size[1], size[0], 3), color, np.uint8)


@lru_cache(maxsize=16)
def _room(view: View, size: Size, mat: Color) -> RgbImage:
    daylight = np.linspace(1.08, 0.7, size[1])[:, None, None]
    canvas = _fixed_canvas((_plain(size, WALL) * daylight).astype(np.uint8), view)
    for plank, x in enumerate(-0.3 + 0.11 * n for n in range(11)):
        corners = [(x, -1.5, 0), (x + 0.11, -1.5, 0), (x + 0.11, 1.5, 0), (x, 1.5, 0)]
        canvas.polygon(corners, shade(WOOD, (1.0, 0.96, 1.02, 0.98)[plank % 4]))
    _draw_mat_and_base(canvas, mat)
    return canvas.image


def _draw_mat_and_base(canvas: Canvas, mat: Color) -> None:
    canvas.polygon([(MAT_X[x], MAT_Y[y], 0) for x, y in ((0, 0), (0, 1), (1, 1), (1, 0))], mat)
    canvas.lines(GRID, shade(mat, 1.3))
    canvas.disc((-0.006, 0.008, 0), 0.066, shade(mat, SHADOW))
    canvas.cylinder((0, 0, 0), 0.058, 0.014, METAL)
    canvas.cylinder((0, 0, 0.014), 0.04, SHOULDER_HEIGHT - 0.035, SHELL)


def _draw_shadows(canvas: Canvas, world: WorldState, skeleton: Skeleton, shadow: Color) -> None:
    footprint = CORNERS[FACES[0]] * (1, 1, 0)
    under_tip, under_cube = np.array([skeleton.tip, world.cube]) * (1, 1, 0)
    outward, sideways, _ = yaw_axes(world.joints.pan)
    ends = (0.062 * outward, under_tip)
    canvas.polygon([ends[end] + side * 0.016 * sideways for end, side in ((0, -1), (0, 1), (1, 1), (1, -1))], shadow)
    canvas.disc(under_tip, 0.026, shadow)
    canvas.polygon(under_cube + 1.25 * CUBE_SIZE * footprint @ yaw_axes(world.cube_yaw), shadow)
    canvas.polygon(world.bin + 1.12 * BIN_SIZE[0] * footprint, shadow)


def _draw_bin(canvas: Canvas, world: WorldState, setting: Setting, with_cube: bool) -> None:
    centre = np.add(world.bin, (0, 0, BIN_SIZE[2] / 2))
    canvas.box(centre, BIN_SIZE, yaw_axes(0), setting.bin, "inner")
    if with_cube:
        canvas.box(world.cube, setting.cube_size, yaw_axes(world.cube_yaw), setting.cube)
    canvas.box(centre, BIN_SIZE, yaw_axes(0), setting.bin, "outer")


def _draw_upper_arm(canvas: Canvas, skeleton: Skeleton) -> None:
    canvas.rod(skeleton.shoulder, skeleton.shoulder, 0.033, ACCENT)
    canvas.rod(_along(skeleton.shoulder, skeleton.elbow, 0.14), skeleton.elbow, 0.021, SHELL)
    canvas.rod(skeleton.elbow, skeleton.elbow, 0.027, ACCENT)


def _draw_hand(
    canvas: Canvas, world: WorldState, skeleton: Skeleton, hand_axes: Points, setting: Setting, with_cube: bool
) -> None:
    """Sorts the fingers and the cube by depth, because the cube may be between the fingers."""
    half_gap = (world.joints.grip * WIDEST_GRIP + FINGER_SIZE[1]) / 2
    centres = skeleton.tip + np.array([(0, side * half_gap, FINGER_SIZE[2] / 2 - 0.01) for side in (-1, 1)]) @ hand_axes
    boxes = [(centre, FINGER_SIZE, hand_axes, shade(METAL, 2.2)) for centre in centres]
    if with_cube:
        eye_offset = hand_axes[1] @ (canvas.eye - skeleton.tip)
        boxes.sort(key=lambda box: box[0] @ hand_axes[1] * eye_offset)
        place = 1 if abs(eye_offset) > half_gap else 0
        boxes.insert(place, (np.array(world.cube), setting.cube_size, yaw_axes(world.cube_yaw), setting.cube))
    for box in boxes:
        canvas.box(*box)
    canvas.box(skeleton.tip + 0.061 * hand_axes[2], (0.03, 0.088, 0.02), hand_axes, METAL)


def _draw_forearm(canvas: Canvas, skeleton: Skeleton) -> None:
    canvas.rod(_along(skeleton.elbow, skeleton.wrist, 0.13), skeleton.wrist, 0.017, SHELL)
    canvas.rod(skeleton.wrist, _along(skeleton.wrist, skeleton.tip, 0.28), 0.014, SHELL)
    canvas.rod(skeleton.wrist, skeleton.wrist, 0.021, ACCENT)


def _along(start: tuple[float, ...], end: tuple[float, ...], share: float) -> Points:
    way = np.subtract(end, start)
    point: Points = np.array(start, float) + share * way
    return point


def _draw_clock(image: RgbImage, clock_s: float) -> None:
    scale = min(image.shape[:2]) / 480
    cv2.rectangle(image, (0, 0), (round(100 * scale), round(28 * scale)), shade(METAL, 0.5), cv2.FILLED)
    text, origin = f"{clock_s // 60 % 60:02.0f}:{clock_s % 60:05.2f}", (round(10 * scale), round(20 * scale))
    cv2.putText(image, text, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.55 * scale, SHELL, 1, cv2.LINE_AA)
    image[:2, :2] = round(clock_s * 3000) % 256  # for images too small to show the digits
