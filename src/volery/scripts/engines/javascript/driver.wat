;; Drives the private exports of quickjs-rs. A call from Python costs far more than one from here,
;; and gives up the GIL several times, so a whole step is made in one.
(module
  (import "guest" "memory" (memory 0))
  (import "guest" "qjs_alloc" (func $alloc (param i32) (result i32)))
  (import "guest" "qjs_free" (func $free (param i32 i32)))
  (import "guest" "qjs_last_ptr" (func $text_at (result i32)))
  (import "guest" "qjs_last_len" (func $text_size (result i32)))
  (import "guest" "qjs_result_free" (func $free_text))
  (import "guest" "eval_code" (func $eval (param i32 i32 i32) (result i32)))
  (import "guest" "call_function" (func $call (param i32 i32 i32 i32 i32) (result i32)))
  (import "guest" "execute_pending_jobs" (func $run_jobs (result i32)))
  (import "guest" "new_string" (func $new_string (param i32 i32) (result i32)))
  (import "guest" "get_string" (func $get_string (param i32) (result i32)))
  (import "guest" "free_value" (func $free_value (param i32)))

  ;; The prelude catches what a script throws, so a status other than 0 means memory ran out.
  (func $check (param $status i32)
    (if (local.get $status) (then unreachable)))

  ;; Evaluates the prelude, and returns a handle to its hook.
  (func (export "boot") (param $at i32) (param $size i32) (result i32)
    (call $check (call $eval (local.get $at) (local.get $size) (local.get $at)))
    (i32.load (local.get $at))
    (call $free (local.get $at) (local.get $size)))

  ;; Calls the hook with the first $count handles at $slot, and returns a handle to its result.
  (func $invoke (param $hook i32) (param $slot i32) (param $count i32) (result i32)
    (call $check
      (call $call
        (local.get $hook) (local.get $hook) (local.get $slot) (local.get $count) (local.get $slot)))
    (i32.load (local.get $slot)))

  ;; hook(message), then every job and hook() until that gives text. Returns its address and size.
  (func (export "step") (param $hook i32) (param $at i32) (param $size i32) (result i32 i32)
    (local $slot i32) (local $value i32)
    (local.set $slot (call $alloc (i32.const 4)))
    (local.set $value (call $new_string (local.get $at) (local.get $size)))
    (call $free (local.get $at) (local.get $size))
    (i32.store (local.get $slot) (local.get $value))
    (call $free_value (call $invoke (local.get $hook) (local.get $slot) (i32.const 1)))
    (call $free_value (local.get $value))

    (loop $turn
      ;; It stops after 100,000 jobs, or at one that throws.
      (loop $more (br_if $more (call $run_jobs)))
      (local.set $value (call $invoke (local.get $hook) (local.get $slot) (i32.const 0)))
      (call $free_text)
      (call $check (call $get_string (local.get $value)))
      (call $free_value (local.get $value))
      (br_if $turn (i32.eqz (call $text_size))))
    (call $free (local.get $slot) (i32.const 4))
    (call $text_at)
    (call $text_size)))
