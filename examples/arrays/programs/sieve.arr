fn sieve(composite[]) {
    primes = 0
    for i in 2..len(composite) {
        if composite[i] == 0 {
            primes = primes + 1
            j = i + i
            while j < len(composite) {
                composite[j] = 1
                j = j + i
            }
        }
    }
    return primes
}
