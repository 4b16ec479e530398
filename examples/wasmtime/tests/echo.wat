;; Copies a piece of stdin to stdout, then writes its last argument, and exits with the number
;; of its arguments plus 200.
(module
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "args_sizes_get" (func $sizes (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "args_get" (func $args (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory (export "memory") 1)

  (func $buffer (param $at i32) (param $size i32) (result i32)
    (i32.store (i32.const 0) (local.get $at))
    (i32.store (i32.const 4) (local.get $size))
    (i32.const 0))
  (func $print (param $at i32) (param $size i32)
    (drop (call $write (i32.const 1) (call $buffer (local.get $at) (local.get $size))
                       (i32.const 1) (i32.const 8))))

  (func (export "_start") (local $last i32)
    (drop (call $read (i32.const 0) (call $buffer (i32.const 1024) (i32.const 1024))
                      (i32.const 1) (i32.const 8)))
    (call $print (i32.const 1024) (i32.load (i32.const 8)))

    (drop (call $sizes (i32.const 16) (i32.const 20)))
    (drop (call $args (i32.const 64) (i32.const 4096)))
    (local.set $last (i32.load offset=60 (i32.shl (i32.load (i32.const 16)) (i32.const 2))))
    (call $print (local.get $last)
                 (i32.sub (i32.add (i32.const 4095) (i32.load (i32.const 20))) (local.get $last)))
    (call $exit (i32.add (i32.load (i32.const 16)) (i32.const 199)))))
