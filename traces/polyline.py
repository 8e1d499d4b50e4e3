"""The fewest straight lines that follow a curve."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, fabs


def fewest_corners(
    corner_x: Any, corner_y: Any, x: Any, y: Any, widths: Any, allowed: float, most: int
) -> list[int]:
    """Which corners to join, from the first to the last, so that the area off the curve is within `allowed`.

    The curve is `y` at `x`, in cells of `widths`, as many of them between each corner and the next. If `most`
    corners will not do, it gives the best choice of that many.
    """
    count = corner_x.shape[0]
    cells = x.shape[0] // (count - 1)
    line_errors = np.empty((count, count))
    for start in range(count):
        for end in range(start + 1, count):
            slope, error = (corner_y[end] - corner_y[start]) / (corner_x[end] - corner_x[start]), 0.0
            for cell in range(start * cells, end * cells):
                error += widths[cell] * fabs(corner_y[start] + slope * (x[cell] - corner_x[start]) - y[cell])
            line_errors[start, end] = error

    # Of the best path to each corner with so many lines: its error, and the corner before.
    errors, before = np.full((most, count), INFINITY), np.zeros((most, count), np.intc)
    errors[0, 0] = 0
    lines = cython.declare(cython.int, 0)
    while errors[lines, count - 1] > allowed and lines + 1 < most:
        lines += 1
        for end in range(count):
            for start in range(end):
                error = errors[lines - 1, start] + line_errors[start, end]
                if error < errors[lines, end]:
                    errors[lines, end], before[lines, end] = error, start
    corners = [count - 1]
    for line in range(lines, 0, -1):
        corners.append(before[line, corners[lines - line]])
    return corners[::-1]
