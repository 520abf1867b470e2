"Statements for Cuis and Pharo 12. Processes contend for locks for ever, and cannot deadlock. Yet stacks of different
moments show cycles all the time, since the order in which the locks are taken changes from turn to turn."
| kept hop turns start work |
kept := OrderedCollection new.
turns := Array new: 5 withAll: 0.
work := 1.
hop := [:random | Array new: (random value: 300). 1 to: (random value: work) do: [:i | i]. Processor yield].
start := [:team :step |
    1 to: 4 do: [:i | | state random |
        state := team * 10 + i.
        random := [:limit | state := state * 16807 \\ 2147483647. state // 64 \\ limit + 1].
        kept add: ([[step value: random. turns at: team put: (turns at: team) + 1] repeat]
            forkAt: 30 named: 'worker ', team printString, '.', i printString)]].

"A team agrees on an order, which is changed only while none of them is inside."
{{Mutex new. Mutex new}. {Monitor new. Monitor new. Mutex new}. {Semaphore forMutualExclusion. Semaphore forMutualExclusion}.
 {Mutex new. Monitor new. Semaphore forMutualExclusion}} withIndexDo: [:locks :team | | order inside entered |
    order := locks. inside := entered := 0.
    start value: team value: [:random | | first |
        [entered >= 4 and: [inside > 0]] whileTrue: [Processor yield].
        inside = 0 ifTrue: [order := order reversed. entered := 0].
        inside := inside + 1. entered := entered + 1.
        first := random value: order size.
        (order at: first) critical: [
            hop value: random.
            first < order size ifTrue: [(order at: first + 1) critical: [hop value: random]]].
        inside := inside - 1]].

"Here the order is never agreed, but one of the two permits is always on its way back."
[:permits :mutex | | isTaken |
    permits signal; signal.
    isTaken := false.
    start value: 5 value: [:random |
        (isTaken not and: [isTaken := true. true])
            ifTrue: [permits critical: [hop value: random. mutex critical: []]. isTaken := false]
            ifFalse: [(random value: 2) = 1
                ifTrue: [mutex critical: [hop value: random. permits critical: []]]
                ifFalse: [permits critical: [hop value: random]]]]] value: Semaphore new value: Mutex new.

say value: 'ready'.
[ | before |
    before := turns copy.
    "From a switch every microsecond to one in about the time that a stack takes to read."
    #(10000 1000 30000 1 3000) do: [:each | work := each. (Delay forSeconds: 1) wait].
    say value: ((1 to: turns size) inject: 'turns' into: [:line :team | line, ' ', ((turns at: team) - (before at: team)) printString])
] repeat
