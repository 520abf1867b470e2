"Calls the plugin in plugin/, so that a deep native stack stands under a Smalltalk method. Run it as you would mixed.st,
with LD_LIBRARY_PATH=$PWD/build/examples/plugin so that the VM finds the plugin. If it does not, the exit status is 1."

| class seconds |
class := (Object respondsTo: #<<)
	ifTrue: [((Object << #DeepStack) package: 'StSpy-Examples') install]
	ifFalse: [Object subclass: #DeepStack
		instanceVariableNames: '' classVariableNames: '' poolDictionaries: '' category: 'StSpy-Examples'].

#('runFor: seconds
	| deadline |
	deadline := DateAndTime now + (Duration seconds: seconds).
	[DateAndTime now < deadline] whileTrue: [self sortAtDepth: 12]'

'sortAtDepth: depth
	<primitive: ''primitiveSortAtDepth'' module: ''DeepStackPlugin''>
	Smalltalk quitPrimitive: 1'
) do: [:source | class compileSilently: source classified: 'workload'].

seconds := ((3 to: 4) collect: [:index | Smalltalk getSystemAttribute: index])
	detect: [:argument | argument notNil and: [argument first isDigit]] ifNone: ['5'].
class new runFor: seconds asNumber.
Smalltalk quitPrimitive
