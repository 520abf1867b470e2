"Runs short Processes without end, each with a long name that no other has. It is for make-image."
Object subclass: Main [ | seed |
    main [
        System printLine: 'ready'. seed := 1.
        [true] whileTrue: [[self fib: 17] forkAt: 60 named: self newName] ]
    newName [ | name |
        name := ByteString new: 450.
        1 to: 450 do: [:index | name at: index put: self randomLetter].
        ^name ]
    randomLetter [ seed := seed * 48271 \\ 2147483647. ^(seed \\ 26 + 97) asCharacter ]
    fib: n [ ^n < 2 ifTrue: [1] ifFalse: [(self fib: n - 1) + (self fib: n - 2)] ]
]
