fn distinct(a[], seen: list) {
    for i in 0..len(a) {
        j = 0
        while j < len(seen) and seen[j] != a[i] {
            j = j + 1
        }
        if j == len(seen) {
            push(seen, a[i])
        }
    }
    return len(seen)
}
