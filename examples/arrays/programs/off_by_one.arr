fn off_by_one(a[]) {
    for i in 0..len(a) {
        a[i] = a[i + 1]
    }
}
