"What the tapes were recorded from: a loop, a recursion, a primitive, a full collection and a second Process."

Object subclass: Main [
    main [
        System printLine: 'ready'.
        System forSeconds: 2 do: [self count].
        1 to: 40 do: [:i | self count. self ping: 20. self allocate. self help. System garbageCollect] ]
    count [ 1 to: 400000 do: [:i | i] ]
    ping: n [ ^n = 0 ifTrue: [self count] ifFalse: [self pong: n - 1] ]
    pong: n [ ^self ping: n ]
    allocate [ 1 to: 4 do: [:i | ByteArray new: 1000000] ]
    help [ [self count] forkAt: 60 named: 'helper' ]
]
