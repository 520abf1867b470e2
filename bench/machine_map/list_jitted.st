"Has the VM compile methods, and lists each jitted one with what primitiveMethodPCData says of it.
bench/machine-map runs these statements in Cuis and in Pharo, with a number for the word in capitals."
| codeClass methods work disarm copies rows |
codeClass := Smalltalk at: #CompiledCode ifAbsent: [CompiledMethod].
codeClass compileSilently: 'pcData <primitive: ''primitiveMethodPCData'' module: ''''> ^self primitiveFailed' classified: 'maps'.
methods := OrderedCollection new.
Smalltalk allBehaviorsDo: [:class | class methodDict do: [:method | methods add: method]].
methods := (1 to: methods size by: (methods size // METHODS max: 1)) collect: [:i | methods at: i].

"Real work, which also links sends and runs primitives and blocks."
work := [:count |
	(methods first: (count min: methods size)) do: [:method |
		[method decompile printString. method symbolic. (method literals collect: [:each | each hash \\ 100 / 7]) asSortedCollection printString]
			on: Error do: [:error | nil]]].
work value: METHODS // 20.

"The VM compiles whatever it is told to run. A copy whose sends nobody understands can be run without harm."
disarm := [:code :outer | | copy |
	copy := code shallowCopy.
	1 to: code numLiterals - (outer isNil ifTrue: [2] ifFalse: [1]) do: [:i | | literal |
		literal := code literalAt: i.
		copy literalAt: i put: (literal isSymbol
			ifTrue: [('understoodByNobody', i printString) asSymbol]
			ifFalse: [(literal isKindOf: codeClass)
				ifTrue: [disarm value: literal value: copy]
				ifFalse: [literal isInteger ifTrue: [literal] ifFalse: [nil -> nil]]])].
	outer notNil ifTrue: [copy literalAt: code numLiterals put: outer].
	copy].
copies := (methods select: [:method | method primitive = 0]) collect: [:method | disarm value: method value: nil].
copies do: [:copy | | receiver |
	"The JIT takes the receiver of SmallInteger's methods on trust."
	receiver := copy methodClass == SmallInteger ifTrue: [1] ifFalse: [Array new: 256].
	[[receiver withArgs: (Array new: copy numArgs) executeMethod: copy] on: Exception do: [:exception | nil]]
		valueWithin: (Duration seconds: 1) onTimeout: [nil]].

rows := OrderedCollection new.
codeClass withAllSubclasses do: [:class |
	class allInstances do: [:code | | data |
		data := code pcData.
		data isEmpty ifFalse: [rows add: code; add: (data copyWith: false)]]].
Smalltalk specialObjectsArray at: 15 put: rows asArray.
"So that no collection has to be stepped through."
Smalltalk garbageCollectMost.
say value: 'ready'.
[work value: 100. copies size] repeat
