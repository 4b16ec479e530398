;; A memory that another thread grows. Without guard pages it may refuse to, so the tests go by
;; the size that it has.

(module $owner
  (memory (export "memory") 1 64 shared)
  (func (export "descending") (param $at i32) (result i32)
    (drop (i32.atomic.load offset=4 (local.get $at)))
    (i32.load (local.get $at)))
  (func $end (result i32) (i32.shl (memory.size) (i32.const 16)))
  (func (export "follow_the_end") (param $left i32) (local $at i32)
    (loop $again
      (local.set $at (i32.sub (call $end) (i32.const 8)))
      (drop (i32.atomic.rmw.add offset=4 (local.get $at) (i32.const 1)))
      (drop (i32.load (local.get $at)))
      (br_if $again (local.tee $left (i32.sub (local.get $left) (i32.const 1))))))
  (func (export "past_the_end") (result i32) (local $at i32)
    (drop (i32.load (local.tee $at (i32.sub (call $end) (i32.const 4)))))
    (i32.load8_u offset=4 (local.get $at))))

(assert_return (invoke "descending" (i32.const 65528)) (i32.const 0))
(assert_trap (invoke "descending" (i32.const 65532)) "out of bounds memory access")
(assert_trap (invoke "descending" (i32.const 2)) "unaligned atomic")

(thread $grower (shared (module $owner))
  (register "shared" $owner)
  (module
    (import "shared" "memory" (memory 0 100 shared))
    (func $end (result i32) (i32.shl (memory.size) (i32.const 16)))
    (func (export "grow_until_refused")
      (loop $again
        (drop (i32.load offset=4 (i32.sub (call $end) (i32.const 8))))
        (br_if $again (i32.ne (memory.grow (i32.const 1)) (i32.const -1)))))
    (func (export "past_the_end") (result i32) (local $at i32)
      (drop (i32.load (local.tee $at (i32.sub (call $end) (i32.const 4)))))
      (i32.load8_u offset=4 (local.get $at))))
  (invoke "grow_until_refused")
  (assert_trap (invoke "past_the_end") "out of bounds memory access"))

(assert_return (invoke "follow_the_end" (i32.const 1000000)))
(wait $grower)
(assert_trap (invoke "past_the_end") "out of bounds memory access")
