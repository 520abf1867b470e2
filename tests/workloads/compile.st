"Compiles every method of a Pharo image from its source, over and over, and installs none. It is Pharo's counterpart of
decompile.st, and runs until it is ended.

	st compile.st"

| methods |
methods := OrderedCollection new.
Smalltalk globals allBehaviorsDo: [:class | methods addAll: class methods].
[methods do: [:each |
	[each methodClass compiler source: each sourceCode; compile] on: Error do: [:error | ]]] repeat
