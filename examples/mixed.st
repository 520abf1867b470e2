"A mixed workload: sends, blocks, primitives and garbage. It quits after 5 seconds, or after as many as follow its name.

	Pharo:   pharo --headless Pharo.image st $PWD/examples/mixed.st 10
	Cuis:    squeak -vm-display-null -vm-sound-null Cuis.image -s $PWD/examples/mixed.st 10
	Squeak:  squeak -vm-display-null -vm-sound-null Squeak.image $PWD/examples/mixed.st 10

With no exclamation mark in it, this file is both a script for Cuis and a single chunk for Pharo and Squeak."

| class seconds done |
class := (Object respondsTo: #<<)
	ifTrue: [((Object << #MixedWorkload) package: 'StSpy-Examples') install]
	ifFalse: [Object subclass: #MixedWorkload
		instanceVariableNames: '' classVariableNames: '' poolDictionaries: '' category: 'StSpy-Examples'].

#('runFor: seconds
	| deadline |
	deadline := DateAndTime now + (Duration seconds: seconds).
	[DateAndTime now < deadline] whileTrue: [
		self fibonacci: 29.
		self sortNumbers; countWords; multiplyLargeIntegers; makeGarbage]'

'fibonacci: n
	"Nothing but sends, in machine code."
	^n < 2 ifTrue: [n] ifFalse: [(self fibonacci: n - 1) + (self fibonacci: n - 2)]'

'sortNumbers
	"Blocks that the class library calls."
	^((1 to: 20000) collect: [:each | each * 7919 \\ 10007]) sort: [:a :b | a <= b]'

'countWords
	"Streams and hashed collections, over the string primitives."
	| counts |
	counts := Dictionary new.
	1 to: 6000 do: [:each | | word |
		word := (each \\ 500) printString.
		counts at: word put: (counts at: word ifAbsent: [0]) + 1].
	^counts'

'multiplyLargeIntegers
	"Nearly all of this is C, in the LargeIntegers plugin."
	^(1 to: 3000) inject: 1 into: [:product :each | product * each]'

'makeGarbage
	"Objects that live long enough for the scavenger to copy them."
	| recent |
	recent := Array new: 20000.
	1 to: 100000 do: [:each | recent at: each \\ 20000 + 1 put: (Array new: 8)]'
) do: [:source | class compileSilently: source classified: 'workload'].

seconds := ((3 to: 4) collect: [:index | Smalltalk getSystemAttribute: index])
	detect: [:argument | argument notNil and: [argument first isDigit]] ifNone: ['5'].

"In a Process of its own, the stacks begin here and not in the image's start-up code."
done := Semaphore new.
[class new runFor: seconds asNumber. done signal] fork.
done wait.
Smalltalk quitPrimitive
