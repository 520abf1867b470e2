"Takes turns between two stacks of 900 frames that have only their roots in common. It is for make-image."
Object subclass: Main [
    main [ System printLine: 'ready'. [true] whileTrue: [self left: 900. self right: 900] ]
    left: depth [ ^depth = 0 ifTrue: [self spin] ifFalse: [self left: depth - 1] ]
    right: depth [ ^depth = 0 ifTrue: [self spin] ifFalse: [self right: depth - 1] ]
    spin [ 1 to: 20000 do: [:each | each] ]
]
