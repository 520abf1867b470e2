"Decompiles every method of a Cuis image, over and over: a real program, with deep stacks and thousands of methods.

	-s decompile.st seconds 5    runs for that long
	-s decompile.st rounds 3     does that many passes, for a fixed amount of work

It prints 'ready' before the work, and the methods done and the milliseconds taken after it."

| say unit amount methods started done finished |
say := [:text | StdIOWriteStream stdout nextPutAll: text; newLine; flush].
[
	unit := Smalltalk getSystemAttribute: 4.
	(#('seconds' 'rounds') includes: unit) ifFalse: [self error: 'say seconds N, or rounds N'].
	amount := (Smalltalk getSystemAttribute: 5) asNumber.

	methods := OrderedCollection new.
	Smalltalk allBehaviorsDo: [:class |
		class selectorsAndMethodsDo: [:selector :method | methods add: {class. selector. method}]].

	say value: 'ready'.
	started := Time localMillisecondClock.
	done := 0.
	finished := unit = 'seconds'
		ifTrue: [[Time localMillisecondClock - started >= (amount * 1000)]]
		ifFalse: [[done >= (amount * methods size)]].
	finished whileFalse: [ | each |
		each := methods at: done \\ methods size + 1.
		(Decompiler new decompile: each second in: each first method: each third) decompileString.
		done := done + 1].
	say value: 'decompiled ', done printString, ' methods in ', (Time localMillisecondClock - started) printString, ' ms'
] on: Error do: [:error |
	say value: 'error: ', error description.
	Smalltalk quitPrimitive: 70].
Smalltalk quitPrimitive: 0
