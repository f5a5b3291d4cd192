; Runs a table of kernel calls natively, sharing the tasks of large ones among threads.
;
; A table is 64-bit words: the number of calls, then for each its function, its number of tasks,
; its number of arguments and those arguments. The functions have the signature of `kernel`.

; The job that threads share. `open` is its serial number while workers may join, and else zero.
; Each worker has a word that says that it sleeps, and a lock to sleep on.
%Pool = type { i64, i64, i64, ptr, ptr, ptr, i64, [9 x i64], i64, i64, [14 x i64], i64, [0 x { i64, ptr }] }
;              busy open last  fn  bases args tasks           next inside          workers

declare i32 @sched_yield()
declare i32 @PyThread_acquire_lock(ptr, i32)
declare void @PyThread_release_lock(ptr)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare i32 @PyErr_CheckSignals()
declare ptr @PyErr_Occurred()
declare ptr @PyLong_FromVoidPtr(ptr)
declare ptr @PyObject_CallOneArg(ptr, ptr)
declare void @Py_DecRef(ptr)

define internal void @claim(ptr %pool, ptr %function, ptr %bases, ptr %arguments, i64 %tasks) nounwind {
entry:
  %counter = getelementptr %Pool, ptr %pool, i32 0, i32 8
  br label %next
next:
  %task = atomicrmw add ptr %counter, i64 1 monotonic
  %some = icmp slt i64 %task, %tasks
  br i1 %some, label %run, label %done
run:
  call void %function(ptr %bases, ptr %arguments, i64 %task)
  br label %next
done:
  ret void
}

; A worker never returns. It waits a millisecond or two for the next job, and then sleeps.
define void @work(ptr %pool, i64 %me) nounwind {
entry:
  %open = getelementptr %Pool, ptr %pool, i32 0, i32 1
  %inside = getelementptr %Pool, ptr %pool, i32 0, i32 9
  %asleep = getelementptr %Pool, ptr %pool, i32 0, i32 12, i64 %me, i32 0
  %bell = getelementptr %Pool, ptr %pool, i32 0, i32 12, i64 %me, i32 1
  br label %look
look:
  %seen = phi i64 [0, %entry], [%seen, %pause], [%seen, %sleep], [%job, %leave]
  %looks = phi i64 [0, %entry], [%more, %pause], [0, %sleep], [0, %leave]
  %job = load atomic i64, ptr %open seq_cst, align 8
  %any = icmp ne i64 %job, 0
  %other = icmp ne i64 %job, %seen
  %new = and i1 %any, %other
  br i1 %new, label %join, label %wait
wait:
  %more = add i64 %looks, 1
  %tired = icmp sgt i64 %looks, 5000
  br i1 %tired, label %sleep, label %pause
pause:
  call i32 @sched_yield()
  br label %look
sleep:
  store atomic i64 1, ptr %asleep seq_cst, align 8
  %lock = load ptr, ptr %bell
  call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  br label %look
join:
  atomicrmw add ptr %inside, i64 1 seq_cst
  %now = load atomic i64, ptr %open seq_cst, align 8
  %still = icmp eq i64 %now, %job
  br i1 %still, label %help, label %leave
help:
  %at = getelementptr %Pool, ptr %pool, i32 0, i32 3
  %call = load { ptr, ptr, ptr, i64 }, ptr %at
  %function = extractvalue { ptr, ptr, ptr, i64 } %call, 0
  %bases = extractvalue { ptr, ptr, ptr, i64 } %call, 1
  %arguments = extractvalue { ptr, ptr, ptr, i64 } %call, 2
  %tasks = extractvalue { ptr, ptr, ptr, i64 } %call, 3
  call void @claim(ptr %pool, ptr %function, ptr %bases, ptr %arguments, i64 %tasks)
  br label %leave
leave:
  atomicrmw sub ptr %inside, i64 1 seq_cst
  br label %look
}

; The caller works too, and works alone if another thread has the pool.
define internal void @share(ptr %pool, ptr %function, ptr %bases, ptr %arguments, i64 %tasks) nounwind {
entry:
  %busy = atomicrmw xchg ptr %pool, i64 1 acquire
  %free = icmp eq i64 %busy, 0
  br i1 %free, label %publish, label %alone
alone:
  %task = phi i64 [0, %entry], [%following, %alone]
  call void %function(ptr %bases, ptr %arguments, i64 %task)
  %following = add i64 %task, 1
  %again = icmp slt i64 %following, %tasks
  br i1 %again, label %alone, label %done
publish:
  %call0 = insertvalue { ptr, ptr, ptr, i64 } poison, ptr %function, 0
  %call1 = insertvalue { ptr, ptr, ptr, i64 } %call0, ptr %bases, 1
  %call2 = insertvalue { ptr, ptr, ptr, i64 } %call1, ptr %arguments, 2
  %call = insertvalue { ptr, ptr, ptr, i64 } %call2, i64 %tasks, 3
  %at = getelementptr %Pool, ptr %pool, i32 0, i32 3
  store { ptr, ptr, ptr, i64 } %call, ptr %at
  %counter = getelementptr %Pool, ptr %pool, i32 0, i32 8
  store atomic i64 0, ptr %counter monotonic, align 8
  %serial = getelementptr %Pool, ptr %pool, i32 0, i32 2
  %last = load i64, ptr %serial
  %job = add i64 %last, 1
  store i64 %job, ptr %serial
  %open = getelementptr %Pool, ptr %pool, i32 0, i32 1
  store atomic i64 %job, ptr %open seq_cst, align 8
  %count = getelementptr %Pool, ptr %pool, i32 0, i32 11
  %workers = load atomic i64, ptr %count acquire, align 8
  %others = sub i64 %tasks, 1
  %few = icmp slt i64 %others, %workers
  %wanted = select i1 %few, i64 %others, i64 %workers
  br label %each
each:
  %worker = phi i64 [0, %publish], [%another, %check], [%another, %wake]
  %left = icmp slt i64 %worker, %wanted
  br i1 %left, label %check, label %run
check:
  %another = add i64 %worker, 1
  %asleep = getelementptr %Pool, ptr %pool, i32 0, i32 12, i64 %worker, i32 0
  %slept = atomicrmw xchg ptr %asleep, i64 0 seq_cst
  %awake = icmp eq i64 %slept, 0
  br i1 %awake, label %each, label %wake
wake:
  %bell = getelementptr %Pool, ptr %pool, i32 0, i32 12, i64 %worker, i32 1
  %lock = load ptr, ptr %bell
  call void @PyThread_release_lock(ptr %lock)
  br label %each
run:
  call void @claim(ptr %pool, ptr %function, ptr %bases, ptr %arguments, i64 %tasks)
  store atomic i64 0, ptr %open seq_cst, align 8
  %inside = getelementptr %Pool, ptr %pool, i32 0, i32 9
  br label %drain
drain:
  %helping = load atomic i64, ptr %inside seq_cst, align 8
  %quiet = icmp eq i64 %helping, 0
  br i1 %quiet, label %release, label %pause
pause:
  call i32 @sched_yield()
  br label %drain
release:
  store atomic i64 0, ptr %pool release, align 8
  br label %done
done:
  ret void
}

; `bases[-1]` is the pool.
define internal void @run(ptr %table, ptr %bases) nounwind {
entry:
  %calls = load i64, ptr %table
  %first = getelementptr i64, ptr %table, i64 1
  br label %next
next:
  %k = phi i64 [0, %entry], [%k1, %one], [%k1, %many]
  %record = phi ptr [%first, %entry], [%following, %one], [%following, %many]
  %left = icmp slt i64 %k, %calls
  br i1 %left, label %call, label %done
call:
  %head = load { ptr, i64, i64 }, ptr %record
  %function = extractvalue { ptr, i64, i64 } %head, 0
  %tasks = extractvalue { ptr, i64, i64 } %head, 1
  %words = extractvalue { ptr, i64, i64 } %head, 2
  %arguments = getelementptr i64, ptr %record, i64 3
  %following = getelementptr i64, ptr %arguments, i64 %words
  %k1 = add i64 %k, 1
  %single = icmp eq i64 %tasks, 1
  br i1 %single, label %one, label %many
one:
  call void %function(ptr %bases, ptr %arguments, i64 0)
  br label %next
many:
  %at = getelementptr ptr, ptr %bases, i64 -1
  %pool = load ptr, ptr %at
  call void @share(ptr %pool, ptr %function, ptr %bases, ptr %arguments, i64 %tasks)
  br label %next
done:
  ret void
}

; The same, for a loop, which has the address of the table as a number.
define void @duckgrad_run(i64 %address, ptr %bases) nounwind {
  %table = inttoptr i64 %address to ptr
  call void @run(ptr %table, ptr %bases)
  ret void
}

; Calls the Python object at `address` with `pointers` as an integer, or if that address is 0, the
; handlers of any signals that have come. Gives whether that raised. The exception then stays set.
define i1 @duckgrad_call_python(i64 %address, ptr %pointers) nounwind {
entry:
  %state = call i32 @PyGILState_Ensure()
  %signals = icmp eq i64 %address, 0
  br i1 %signals, label %poll, label %box
poll:
  call i32 @PyErr_CheckSignals()
  br label %done
box:
  %argument = call ptr @PyLong_FromVoidPtr(ptr %pointers)
  %function = inttoptr i64 %address to ptr
  %missing = icmp eq ptr %argument, null
  br i1 %missing, label %done, label %call
call:
  %result = call ptr @PyObject_CallOneArg(ptr %function, ptr %argument)
  call void @Py_DecRef(ptr %argument)
  call void @Py_DecRef(ptr %result)
  br label %done
done:
  %error = call ptr @PyErr_Occurred()
  call void @PyGILState_Release(i32 %state)
  %raised = icmp ne ptr %error, null
  ret i1 %raised
}

; Runs a table on a tuple of ndarrays, of which the first is the pool and the second the arena.
; Four words come before the table: the number of arrays, the offset of a tuple's items, that of
; an ndarray's data pointer, and a number of bytes at the start of the arena. Those are flags,
; which are cleared first. Gives whether any of them ended up set.
define i32 @enter(ptr %header, ptr %tuple) nounwind {
entry:
  %head = load { i64, i64, i64, i64 }, ptr %header
  %count = extractvalue { i64, i64, i64, i64 } %head, 0
  %items = extractvalue { i64, i64, i64, i64 } %head, 1
  %data = extractvalue { i64, i64, i64, i64 } %head, 2
  %flags = extractvalue { i64, i64, i64, i64 } %head, 3
  %pointers = alloca ptr, i64 %count
  %first = getelementptr i8, ptr %tuple, i64 %items
  br label %each
each:
  %k = phi i64 [0, %entry], [%k1, %each]
  %item = getelementptr ptr, ptr %first, i64 %k
  %array = load ptr, ptr %item
  %field = getelementptr i8, ptr %array, i64 %data
  %pointer = load ptr, ptr %field
  %slot = getelementptr ptr, ptr %pointers, i64 %k
  store ptr %pointer, ptr %slot
  %k1 = add i64 %k, 1
  %left = icmp slt i64 %k1, %count
  br i1 %left, label %each, label %start
start:
  %bases = getelementptr ptr, ptr %pointers, i64 1
  %arena = load ptr, ptr %bases
  call void @llvm.memset.p0.i64(ptr %arena, i8 0, i64 %flags, i1 false)
  %table = getelementptr i64, ptr %header, i64 4
  %thread = call ptr @PyEval_SaveThread()
  call void @run(ptr %table, ptr %bases)
  call void @PyEval_RestoreThread(ptr %thread)
  br label %scan
scan:
  %j = phi i64 [0, %start], [%j1, %test]
  %more = icmp slt i64 %j, %flags
  br i1 %more, label %test, label %clear
test:
  %place = getelementptr i8, ptr %arena, i64 %j
  %flag = load i8, ptr %place
  %j1 = add i64 %j, 1
  %raised = icmp ne i8 %flag, 0
  br i1 %raised, label %set, label %scan
set:
  ret i32 1
clear:
  ret i32 0
}

declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
