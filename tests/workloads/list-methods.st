"Prints Class>>selector, in Latin-1, for every method of a Cuis image: the names that a profile of it may hold."

| out |
out := StdIOWriteStream stdout.
[
	Smalltalk allBehaviorsDo: [:class |
		class selectorsDo: [:selector | out nextPutAll: class name, '>>', selector; newLine]]
] on: Error do: [:error |
	out nextPutAll: 'error: ', error description; newLine; flush.
	Smalltalk quitPrimitive: 70].
out flush.
Smalltalk quitPrimitive: 0
