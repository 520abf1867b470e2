"For make-image: nested full blocks, the class side, a primitive and a second Process. It works for 2 seconds."

Object subclass: Main [
    main [
        | done |
        done := Semaphore new.
        [Worker work. done signal] forkAt: 30 named: 'worker'.
        System printLine: 'ready'.
        done wait ]
]

Object subclass: Worker [
    class >> work [ System forSeconds: 2 do: [self new nest] ]
    nest [ 3 timesRepeat: [2 timesRepeat: [self fib: 22]. 600 factorial] ]
    fib: n [ ^n < 2 ifTrue: [1] ifFalse: [(self fib: n - 1) + (self fib: n - 2)] ]
]
