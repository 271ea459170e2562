"""Reads a QR code from the text of a dark terminal."""

import cv2
import numpy as np


def scanned(lines):
    """The empty string if there is no code."""
    lines = list(lines)
    width = max(map(len, lines))
    lit = [[cell in half for cell in line.ljust(width)] for line in lines for half in ("█▀", "█▄")]
    picture = np.pad(np.array(lit, np.uint8) * 255, 4).repeat(8, 0).repeat(8, 1)
    return cv2.QRCodeDetectorAruco().detectAndDecode(picture)[0]
