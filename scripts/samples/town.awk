# A surface model with 1 m cells, as ESRI ASC: blocks with courtyards and a few towers, on a slope.
BEGIN {
    side = 480
    plot = 48
    srand(2)
    for (i = 0; i < (side / plot) ^ 2; i++) {
        height[i] = rand() < 0.15 ? 0 : 8 + 14 * rand() + (rand() < 0.1 ? 45 : 0)
        width[i] = 12 + 8 * rand()
        court[i] = rand() < 0.5 ? 7 : -1
    }
    printf "ncols %d\nnrows %d\nxllcorner 0\nyllcorner 0\ncellsize 1\n", side, side
    for (row = 0; row < side; row++)
        for (column = 0; column < side; column++) {
            i = int(row / plot) * side / plot + int(column / plot)
            x = (column % plot - plot / 2) ^ 2
            y = (row % plot - plot / 2) ^ 2
            out = sqrt(x > y ? x : y)
            built = out < width[i] && out > court[i]
            printf "%.2f%s", 0.02 * column + built * height[i], column == side - 1 ? "\n" : " "
        }
}
