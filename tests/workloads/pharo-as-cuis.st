"Gives Pharo 12 the few words of Cuis that the scripts of the tests and benchmarks use, so that one script runs in both."
(Object << #StdIOWriteStream slots: {#fileID}; package: 'AsCuis') install.
(Object << #StdIOReadStream package: 'AsCuis') install!

{
	StdIOWriteStream class -> #(
		'stdout ^self new setFile: (self handles at: 2)'
		'handles <primitive: ''primitiveFileStdioHandles'' module: ''FilePlugin''> self primitiveFailed').
	StdIOWriteStream -> #(
		'setFile: handle fileID := handle'
		'nextPutAll: text self primWrite: fileID from: text startingAt: 1 count: text size'
		'newLine self nextPutAll: String lf'
		'flush self primFlush: fileID'
		'primFlush: file <primitive: ''primitiveFileFlush'' module: ''FilePlugin''>'
		'primWrite: file from: text startingAt: start count: count
			<primitive: ''primitiveFileWrite'' module: ''FilePlugin''> self primitiveFailed').
	StdIOReadStream class -> #(
		'stdin ^self'
		'next | byte | byte := ByteArray new: 1.
			^(self primRead: StdIOWriteStream handles first into: byte startingAt: 1 count: 1) = 1 ifTrue: [byte first asCharacter]'
		'primRead: file into: bytes startingAt: start count: count
			<primitive: ''primitiveFileRead'' module: ''FilePlugin''> self primitiveFailed').
	SmalltalkImage -> #(
		'quitPrimitive: status <primitive: 113> self primitiveFailed'
		'snapshotPrimitive <primitive: 97> self primitiveFailed'
		'vmParameterAt: index ^self vm parameterAt: index'
		'getVMParameters ^self vm getParameters'
		'allBehaviorsDo: block self globals allBehaviorsDo: block'
		'onlyInterpret
			"The VM has no option for this, but exports the variable."
			(ExternalAddress loadSymbol: ''maxLiteralCountForCompile'' module: nil) signedLongLongAt: 1 put: -1.
			self vm voidCogVMState').
	Time class -> #(
		'primUtcMicrosecondClock ^self primUTCMicrosecondsClock'
		'localMicrosecondClock ^self primUTCMicrosecondsClock'
		'localMillisecondClock ^self primUTCMicrosecondsClock // 1000').
	Class -> #(
		'subclass: name instanceVariableNames: names classVariableNames: none poolDictionaries: pools category: package
			^(self << name slots: (names substrings collect: [:each | each asSymbol]) asArray; package: package) install')
} do: [:each | each value do: [:source | each key compileSilently: source classified: 'as Cuis']]!
