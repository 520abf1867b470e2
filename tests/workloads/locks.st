"Statements for Cuis and Pharo 12. They leave Processes waiting in every way that a dump tells apart, and print `ready`.
Then each byte of input has the image collect and print a line. After the second it stays busy."
| kept startAt start pause never lockOf subclass nap input |
kept := OrderedCollection new.
startAt := [:priority :name :block | | process |
    process := kept add: block newProcess.
    name ifNotNil: [process name: name].
    process priority: priority; resume].
start := [:name :block | startAt value: 45 value: name value: block].
pause := [(Delay forMilliseconds: 30) wait].
nap := [(Delay forSeconds: 3000) wait].
never := [(kept add: Semaphore new) wait].
lockOf := [:kind | kind == Semaphore ifTrue: [Semaphore forMutualExclusion] ifFalse: [kind new]].
subclass := [:class :name :variables |
    class subclass: name instanceVariableNames: variables classVariableNames: '' poolDictionaries: '' category: 'Locks'].

"Each of a ring takes its own lock, and then the next one's."
{'pair' -> {Mutex. Mutex}. 'mixed' -> {Monitor. Semaphore}. 'ring' -> {Mutex. Monitor. Semaphore}.
 'sub' -> {subclass value: Mutex value: #FairMutex value: 'turns'. subclass value: Monitor value: #LoudMonitor value: ''}}
    do: [:ring | | locks |
        locks := ring value collect: lockOf.
        locks withIndexDo: [:lock :i |
            start value: ring key, '-', i printString
                value: [lock critical: [pause value. (locks at: i \\ locks size + 1) critical: []]]].
        ring key = 'pair' ifTrue: [ | other |
            other := Mutex new.
            pause value. pause value.
            start value: 'behind' value: [other critical: [locks first critical: []]].
            start value: 'far behind' value: [pause value. other critical: []].
            20 timesRepeat: [startAt value: 44 value: nil value: [locks last critical: []]]]].
[:lock | start value: 'itself' value: [lock critical: [lock critical: []]]] value: Semaphore forMutualExclusion.

"None of the rest is a deadlock."
{Mutex. Monitor} do: [:kind | | lock |
    lock := kind new.
    start value: 'twice in ', kind name value: [lock critical: [lock critical: nap]].
    start value: 'after twice in ', kind name value: [pause value. lock critical: []]].
[:lock |
    start value: 'in Semaphore' value: [lock critical: never].
    start value: 'after Semaphore' value: [pause value. lock critical: []]] value: Semaphore forMutualExclusion.
[:monitor :mutex |
    start value: 'left Monitor' value: [mutex critical: [monitor critical: [monitor wait]]].
    start value: 'entered Monitor' value: [pause value. monitor critical: [mutex critical: []]].
    start value: 'after Monitor' value: [pause value. pause value. monitor critical: []]] value: Monitor new value: Mutex new.
[:permits :mutex |
    permits signal; signal.
    start value: 'permit 1' value: [permits critical: nap].
    start value: 'permit 2' value: [permits critical: [pause value. pause value. mutex critical: []]].
    start value: 'no permit' value: [mutex critical: [pause value. permits critical: []]]] value: Semaphore new value: Mutex new.
[:lock :mutex |
    start value: 'patient' value: [lock critical: [pause value. mutex critical: []]].
    start value: 'impatient' value: [mutex critical: [pause value. lock waitTimeoutSeconds: 3000]]]
        value: Semaphore forMutualExclusion value: Mutex new.
[:a :b |
    start value: 'watched' value: [[a critical: [pause value. b critical: []]] valueWithin: (Duration seconds: 3000) onTimeout: []].
    start value: 'unwatched' value: [b critical: [pause value. a critical: []]]] value: Mutex new value: Mutex new.
[:lock |
    start value: 'suspended' value: [lock critical: [Processor activeProcess suspend]].
    start value: 'after suspended' value: [pause value. lock critical: []]] value: Mutex new.
[:monitor |
    start value: 'ended' value: [monitor enter].
    start value: 'after ended' value: [pause value. monitor critical: []]] value: Monitor new.
"An error unwinds it out of the Semaphore, and the frames of that are still there when it waits."
[:lock :mutex |
    start value: 'unwound' value: [pause value.
        [[lock critical: [Error new signal]] ensure: [mutex critical: []]] on: Error do: [:error | error return]].
    start value: 'after unwound' value: [mutex critical: [pause value. pause value. lock wait. lock critical: []]]]
        value: Semaphore forMutualExclusion value: Mutex new.
start value: 'sleeper' value: nap.
start value: 'consumer' value: [(kept add: SharedQueue new) next].
[:queue |
    queue nextPut: 1.
    start value: 'in queue' value: [queue flushAllSuchThat: [:each | nap value]].
    start value: 'after queue' value: [pause value. queue nextPut: 2]] value: SharedQueue new.
"Neither image has the network's package, so this class has only the variables of the real one."
[:class |
    class compileSilently: 'waitForData (readSemaphore := Semaphore new) waitTimeoutSeconds: 3000' classified: 'x'.
    start value: 'listener' value: [class new waitForData]]
        value: (subclass value: Object value: #Socket value: 'semaphore socketHandle readSemaphore writeSemaphore').
(Delay forMilliseconds: 300) wait.

input := [[StdIOReadStream stdin next isNil] whileTrue].
say value: 'ready'.
input value.
Smalltalk garbageCollectMost; garbageCollectMost.
say value: 'scavenged'.
input value.
Smalltalk garbageCollect.
[:lock |
    startAt value: 20 value: 'hog' value: [lock critical: [[(Array new: 20) printString] repeat]].
    start value: 'after hog' value: [pause value. lock critical: []]] value: Semaphore forMutualExclusion.
pause value. pause value. pause value.
say value: 'busy'.
never value
