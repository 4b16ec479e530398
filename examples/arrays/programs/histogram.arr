fn histogram(rows[][]) {
    counts = new(256)
    for i in 0..len(rows) {
        for j in 0..len(rows[i]) {
            x = rows[i][j]
            if x >= 0 and x < 256 {
                counts[x] = counts[x] + 1
            }
        }
    }
    return counts[0]
}
