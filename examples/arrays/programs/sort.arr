fn sort(a[]) {
    for i in 1..len(a) {
        x = a[i]
        j = i
        while j > 0 and a[j - 1] > x {
            a[j] = a[j - 1]
            j = j - 1
        }
        a[j] = x
    }
}
