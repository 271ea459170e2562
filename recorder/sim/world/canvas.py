"""Draws anti-aliased solids through a pinhole camera. There is no depth buffer, so draw far objects first."""

from collections.abc import Sequence
from math import cos, sin
from typing import Literal

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

RgbImage = NDArray[np.uint8]
Points = NDArray[np.float64]
Color = tuple[float, ...]
Faces = Literal["all", "outer", "inner"]  # the last two are of a box with no lid

NEAR = 0.01
SUBPIXEL_BITS = 4
LIGHT = np.array([0.45, -0.35, 0.82])
CORNERS = np.array([(x, y, z) for x in (-0.5, 0.5) for y in (-0.5, 0.5) for z in (-0.5, 0.5)])
NORMALS = np.array([(0, 0, -1), (-1, 0, 0), (1, 0, 0), (0, -1, 0), (0, 1, 0), (0, 0, 1)])
FACES = np.array([(0, 2, 6, 4), (0, 1, 3, 2), (4, 5, 7, 6), (0, 1, 5, 4), (2, 3, 7, 6), (1, 3, 7, 5)])
TOP = 5
CIRCLE = np.array([(cos(angle), sin(angle), 0) for angle in np.linspace(0, 2 * np.pi, 32, endpoint=False)])


def shade(color: Color, brightness: float) -> Color:
    return tuple(min(255.0, channel * brightness) for channel in color)


def yaw_axes(yaw: float) -> Points:
    """The x, y and z axes, as rows, after a rotation about z."""
    return np.array([(cos(yaw), sin(yaw), 0), (-sin(yaw), cos(yaw), 0), (0, 0, 1)])


class Canvas:
    def __init__(self, image: RgbImage, eye: ArrayLike, target: ArrayLike, right: ArrayLike, zoom: float) -> None:
        """`right` is the image's x axis in world coordinates, perpendicular to the line of sight."""
        self.image = image
        self.eye = np.asarray(eye, float)
        ahead = np.asarray(target) - self.eye
        ahead /= np.linalg.norm(ahead)
        self._axes = np.array([right, np.cross(ahead, np.asarray(right)), ahead]).T
        height, width = image.shape[:2]
        self._focal = zoom * min(height, 0.75 * width)
        self._middle = np.array([width, height]) / 2

    def polygon(self, points: ArrayLike, color: Color) -> None:
        """Fills a convex polygon, clipped at the camera's near plane."""
        seen = self._to_camera(points)
        if seen[:, 2].min() < NEAR:
            seen = _clip_near(seen)
        if len(seen):
            self._fill(self._pixels(seen), color)

    def lines(self, ends: Points, color: Color) -> None:
        seen = self._to_camera(ends)
        visible = self._pixels(seen[seen[..., 2].min(axis=1) >= NEAR])
        cv2.polylines(self.image, list(visible), False, color, 1, cv2.LINE_AA, SUBPIXEL_BITS)

    def disc(self, centre: ArrayLike, radius: float, color: Color) -> None:
        self.polygon(np.asarray(centre) + radius * CIRCLE, color)

    def cylinder(self, foot: ArrayLike, radius: float, height: float, color: Color) -> None:
        rim = np.asarray(foot) + radius * CIRCLE
        lid = rim + np.array([0, 0, height])
        self._fill(cv2.convexHull(self._pixels(self._to_camera(np.vstack([rim, lid])))), shade(color, 0.75))
        self.polygon(lid, color)

    def rod(self, start: ArrayLike, end: ArrayLike, radius: float, color: Color) -> None:
        """A rod with round ends, or a ball if `start` equals `end`. Narrower, lighter strokes shade it."""
        seen = self._to_camera(np.array([start, end]))
        ends, pixel_radius = self._pixels(seen), radius * self._focal / seen[:, 2].mean()
        for width, brightness in ((1.0, 0.68), (0.84, 0.86), (0.56, 1.0)):
            towards_light = round((1 - width) * 0.45 * pixel_radius * 2**SUBPIXEL_BITS)
            first, second = (ends - towards_light).tolist()
            thickness = max(1, round(2 * width * pixel_radius))
            cv2.line(self.image, first, second, shade(color, brightness), thickness, cv2.LINE_AA, SUBPIXEL_BITS)

    def box(self, centre: ArrayLike, size: Sequence[float], axes: Points, color: Color, faces: Faces = "all") -> None:
        """Draws those of the `faces` that point at the camera."""
        inside = faces == "inner"
        corners = (np.asarray(centre) + CORNERS * size @ axes)[FACES]
        normals = NORMALS @ axes * (-1 if inside else 1)
        facing = ((self.eye - corners[:, 0]) * normals).sum(axis=1) > 0
        brightness = (0.5 if inside else 0.76) + 0.3 * normals @ LIGHT
        for face in np.flatnonzero(facing):
            if faces == "all" or face != TOP:
                self.polygon(corners[face], shade(color, brightness[face]))

    def _to_camera(self, points: ArrayLike) -> Points:
        return np.asarray((np.asarray(points) - self.eye) @ self._axes, float)

    def _pixels(self, seen: Points) -> NDArray[np.int32]:
        pixels = seen[..., :2] / seen[..., 2:] * self._focal + self._middle
        return np.asarray(pixels * 2**SUBPIXEL_BITS, np.int32)

    def _fill(self, pixels: cv2.typing.MatLike, color: Color) -> None:
        cv2.fillConvexPoly(self.image, pixels, color, cv2.LINE_AA, SUBPIXEL_BITS)


def _clip_near(seen: Points) -> Points:
    kept = []
    for start, end in zip(seen, np.roll(seen, -1, axis=0), strict=True):
        if start[2] >= NEAR:
            kept.append(start)
        if (start[2] >= NEAR) != (end[2] >= NEAR):
            kept.append(start + (end - start) * (NEAR - start[2]) / (end[2] - start[2]))
    return np.array(kept)
