fn search(sorted[], keys[]) {
    for k in 0..len(keys) {
        low = 0
        high = len(sorted)
        while low < high {
            middle = low + (high - low) / 2
            if sorted[middle] < keys[k] {
                low = middle + 1
            } else {
                high = middle
            }
        }
        keys[k] = low
    }
}
