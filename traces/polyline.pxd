cimport cython


@cython.locals(
    count=int, cells=int, start=int, end=int, cell=int, slope=double, error=double,
    line_errors="double[:, ::1]", errors="double[:, ::1]", before="int[:, ::1]",
)
cpdef list fewest_corners(
    const double[::1] corner_x, const double[::1] corner_y, const double[::1] x, const double[::1] y,
    const double[::1] widths, double allowed, int most,
)
