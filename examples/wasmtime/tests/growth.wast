;; A length that was read before a call is no upper bound on the one read after it, and a
;; growth that failed proves nothing.

(module
  (memory 1 5)
  (func $grow (export "grow") (param i32) (result i32) (memory.grow (local.get 0)))
  (func (export "size") (result i32) (memory.size))

  ;; The second check is needless, but the memory may have moved.
  (func (export "store_grow_load") (param $at i32) (param $pages i32) (result i32)
    (i32.store (local.get $at) (i32.const 42))
    (drop (call $grow (local.get $pages)))
    (i32.load (local.get $at)))

  (func (export "load_grow_load_further") (param $at i32) (param $pages i32) (result i32)
    (drop (i32.load (local.get $at)))
    (drop (memory.grow (local.get $pages)))
    (i32.load offset=65536 (local.get $at)))

  ;; Out of bounds by the old length must not mean out of bounds by the new.
  (func (export "grow_to_reach") (param $at i64) (result i32)
    (if (i64.ge_u (local.get $at) (i64.shl (i64.extend_i32_u (memory.size)) (i64.const 16)))
      (then (drop (call $grow (i32.const 1)))))
    (i32.load8_u (i32.wrap_i64 (local.get $at))))

  (func (export "grow_in_loop") (param $at i32) (result i32)
    (loop $again
      (i32.store8 (local.get $at) (i32.const 7))
      (drop (memory.grow (i32.const 1)))
      (local.set $at (i32.add (local.get $at) (i32.const 65536)))
      (br $again))
    (unreachable))

  (func (export "peek") (param i32) (result i32) (i32.load8_u (local.get 0))))

(assert_return (invoke "store_grow_load" (i32.const 65532) (i32.const 0)) (i32.const 42))
;; The first access comes before the growth that would have made it valid.
(assert_trap (invoke "store_grow_load" (i32.const 65533) (i32.const 1)) "out of bounds memory access")
(assert_return (invoke "size") (i32.const 1))
(assert_trap (invoke "load_grow_load_further" (i32.const 0) (i32.const 0)) "out of bounds memory access")
(assert_trap (invoke "load_grow_load_further" (i32.const 0) (i32.const 5)) "out of bounds memory access")
(assert_return (invoke "load_grow_load_further" (i32.const 65532) (i32.const 1)) (i32.const 0))
(assert_return (invoke "store_grow_load" (i32.const 131068) (i32.const 1)) (i32.const 42))
(assert_return (invoke "grow_to_reach" (i64.const 196607)) (i32.const 0))
(assert_return (invoke "size") (i32.const 3))
(assert_return (invoke "grow_to_reach" (i64.const 196608)) (i32.const 0))
(assert_return (invoke "size") (i32.const 4))
(assert_trap (invoke "grow_in_loop" (i32.const 262143)) "out of bounds memory access")
(assert_return (invoke "peek" (i32.const 327679)) (i32.const 7))
(assert_trap (invoke "grow_to_reach" (i64.const 327680)) "out of bounds memory access")

;; With a minimum of zero, not even address 0 is known to be valid.
(module
  (memory 0)
  (func (export "first") (param $at i32) (result i32)
    (i32.load8_u (i32.and (local.get $at) (i32.const 0))))
  (func (export "wide_then_narrow") (param $at i32) (result i32)
    (drop (i64.load offset=8 (local.get $at)))
    (i32.load (local.get $at)))
  (func (export "grow") (result i32) (memory.grow (i32.const 1))))

(assert_trap (invoke "first" (i32.const 0)) "out of bounds memory access")
(assert_trap (invoke "wide_then_narrow" (i32.const 0)) "out of bounds memory access")
(assert_return (invoke "grow") (i32.const 0))
(assert_return (invoke "first" (i32.const 0)) (i32.const 0))
(assert_return (invoke "wide_then_narrow" (i32.const 65520)) (i32.const 0))
(assert_trap (invoke "wide_then_narrow" (i32.const 65521)) "out of bounds memory access")

;; A memory may reach the whole 4 GiB, one more than the largest index.
(module
  (memory 1)
  (func (export "grow_to_the_end") (param $at i32) (result i32)
    (drop (i32.load8_u (i32.shr_u (local.get $at) (i32.const 31))))
    (drop (memory.grow (i32.const 65535)))
    (i32.load8_u (local.get $at)))
  (func (export "load") (param i32) (result i32) (i32.load16_u (local.get 0))))

(assert_return (invoke "grow_to_the_end" (i32.const -1)) (i32.const 0))
(assert_return (invoke "load" (i32.const -2)) (i32.const 0))
(assert_trap (invoke "load" (i32.const -1)) "out of bounds memory access")
