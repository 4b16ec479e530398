;; Memories that others own and grow.

(module $owner
  (memory (export "small") 1 4)
  (memory (export "large") 3 4)
  (func (export "grow") (result i32) (memory.grow 0 (i32.const 1))))
(register "owner" $owner)

;; The declared limits are wider than the true ones, and one memory comes in twice.
(module
  (import "owner" "small" (memory $small 0 9))
  (import "owner" "large" (memory $large 2))
  (import "owner" "small" (memory $same 1))
  (import "owner" "grow" (func $grow (result i32)))
  (memory $own 1)

  ;; A check on one memory says nothing of another.
  (func (export "large_then_small") (param $at i32) (result i32)
    (drop (i32.load $large (local.get $at)))
    (i32.load $small (local.get $at)))
  (func (export "large_then_own") (param $at i32) (result i32)
    (drop (i32.load $large (local.get $at)))
    (i32.load $own (local.get $at)))
  (func (export "masked_large") (param i32) (result i32)
    (i32.load8_u $large (i32.and (local.get 0) (i32.const 0x1ffff))))
  (func (export "masked_small") (param i32) (result i32)
    (drop (i32.load8_u $large (i32.and (local.get 0) (i32.const 0x1ffff))))
    (i32.load8_u $small (i32.and (local.get 0) (i32.const 0x1ffff))))

  (func (export "owner_grows") (param $at i32) (result i32)
    (i32.store $small (local.get $at) (i32.const 5))
    (drop (call $grow))
    (i32.add (i32.load $small (local.get $at)) (i32.load $small offset=65536 (local.get $at))))
  (func (export "alias_grows") (param $at i32) (result i32)
    (i32.store $small (local.get $at) (i32.const 6))
    (drop (memory.grow $same (i32.const 1)))
    (i32.add (i32.load $same (local.get $at)) (i32.load $small offset=65536 (local.get $at)))))

(assert_return (invoke "large_then_small" (i32.const 65532)) (i32.const 0))
(assert_trap (invoke "large_then_small" (i32.const 65533)) "out of bounds memory access")
(assert_trap (invoke "large_then_own" (i32.const 65533)) "out of bounds memory access")
(assert_return (invoke "masked_large" (i32.const -1)) (i32.const 0))
(assert_trap (invoke "masked_small" (i32.const -1)) "out of bounds memory access")
(assert_return (invoke "owner_grows" (i32.const 65532)) (i32.const 5))
(assert_return (invoke "alias_grows" (i32.const 131068)) (i32.const 6))
(assert_return (invoke "owner_grows" (i32.const 196604)) (i32.const 5))
(assert_trap (invoke "owner_grows" (i32.const 196605)) "out of bounds memory access")

;; The hints rest on these refusals.
(assert_unlinkable (module (import "owner" "large" (memory 4))) "incompatible import type")
(assert_unlinkable (module (import "owner" "large" (memory 1 3))) "incompatible import type")
(assert_unlinkable (module (import "owner" "large" (memory 1 (pagesize 1)))) "incompatible import type")
