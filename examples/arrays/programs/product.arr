fn product(a[], b[], c[]) {
    if len(a) == 10000 and len(b) == len(a) and len(c) == len(a) {
        for i in 0..100 {
            for j in 0..100 {
                sum = 0
                for k in 0..100 {
                    sum = sum + a[i * 100 + k] * b[k * 100 + j]
                }
                c[i * 100 + j] = sum
            }
        }
    }
}
