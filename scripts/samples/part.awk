# A fluted ring as OBJ (-v what=part), or as XYZ a noisy scan of it, turned and moved, with a dent and a bulge (-v what=scan).

function place(around, across, offset,    tube, reach, x, y, z) {
    tube = 14 + 1.5 * cos(9 * around) + sin(around) + sin(2 * around) + offset # uneven, so that only one pose fits
    reach = 40 + tube * cos(across)
    x = reach * cos(around)
    y = reach * sin(around)
    z = tube * sin(across)
    if (what == "scan")
        return sprintf("%.4f %.4f %.4f", x + 120, 0.8 * y - 0.6 * z - 45, 0.6 * y + 0.8 * z + 300)
    return sprintf("%.4f %.4f %.4f", x, y, z)
}

function bump(around, across, at_around, at_across) {
    return exp(-14 * (around - at_around) ^ 2 - 2.5 * (across - at_across) ^ 2)
}

function corner(i, j) {
    return (i % 360) * 120 + j % 120 + 1
}

BEGIN {
    turn = 2 * atan2(0, -1)
    srand(1)
    for (i = 0; what == "part" && i < 360; i++)
        for (j = 0; j < 120; j++)
            print "v", place(turn * i / 360, turn * j / 120, 0)
    for (i = 0; what == "part" && i < 360; i++)
        for (j = 0; j < 120; j++)
            print "f", corner(i, j), corner(i + 1, j), corner(i + 1, j + 1), corner(i, j + 1)
    for (i = 0; what == "scan" && i < 200000; i++) {
        u = turn * rand()
        v = turn * (rand() - 0.5)
        print place(u, v, 0.8 * bump(u, v, 5.4, 0.9) - 0.8 * bump(u, v, 3.9, 1.2) + 0.06 * (rand() - rand()))
    }
}
