"Statements that set `answersFor` for bench/rig/debugger_lines.py, from Cuis's debugger map."
Utilities classPool at: #AuthorName put: 'st-spy'; at: #AuthorInitials put: 'st'.
"The map has no entry for the hidden sends of ifNil: and caseOf:. This encoder notes, for each send, where the message
begins that the compiler emits it for. There is no range at all for a brace, nor for the receiver of a cascade that
begins with ifTrue: or the like, which the parser copies."
(EncoderForV3PlusClosures subclass: #NotingEncoder instanceVariableNames: 'starts' classVariableNames: '' poolDictionaries: '' category: 'Made')
	compile: 'starts ^starts ifNil: [starts := OrderedCollection new]' classified: 'made';
	compile: 'noteSend | context node |
		stream == self ifTrue: [^self].
		context := thisContext findContextSuchThat: [:each | each receiver class == MessageNode].
		node := context receiver.
		"In these, the test for nil is a node of its own."
		context := context findContextSuchThat: [:each | each receiver class == MessageNode and: [each receiver ~~ node]].
		(context notNil and: [context receiver receiver == node and: [
			#(ifNotNil: ifNil:ifNotNil: ifNotNil:ifNil:) includes: (context receiver instVarNamed: ''originalSelector'')]])
				ifTrue: [node := context receiver].
		self starts addLast: (sourceRanges at: node ifAbsent: [#(0)]) first' classified: 'made';
	compile: 'genSend: index numArgs: count self noteSend. ^super genSend: index numArgs: count' classified: 'made';
	compile: 'genSendSpecial: index numArgs: count self noteSend. ^super genSendSpecial: index numArgs: count' classified: 'made';
	compile: 'genSendSuper: index numArgs: count self noteSend. ^super genSendSuper: index numArgs: count' classified: 'made'.
"Only a known encoder may make a method. None of these is run."
CompiledMethod classPool at: #SecondaryBytecodeSetEncoderClass put: (Smalltalk at: #NotingEncoder).
answersFor := [:method :note | | map text lineAt stream brackets sends starts emittedAt |
	map := method debuggerMap.
	text := map sourceText asString.
	lineAt := lineFinder value: text.
	brackets := OrderedCollection new.
	sends := 0.
	emittedAt := [:number |
		starts ifNil: [[| node |
			node := Parser new encoderClass: (Smalltalk at: #NotingEncoder); parse: text class: method methodClass.
			node generate.
			starts := node encoder perform: #starts] on: UndeclaredVariableWarning do: [:warning | warning resume]].
		starts at: number].
	stream := InstructionStream on: method.
	[method isQuick or: [stream atEnd]] whileFalse: [| pc start isMapped kind |
		pc := stream pc.
		isMapped := map abstractSourceMap includesKey: (method abstractPCForConcretePC: pc).
		start := (map rangeForPC: pc contextIsActiveContext: true) first.
		kind := nil.
		stream willSend ifTrue: [
			kind := #send.
			sends := sends + 1.
			isMapped ifFalse: [
				start := emittedAt value: sends.
				kind := start > 0 ifTrue: [#hidden] ifFalse: [#unmapped]]].
		isMapped ifTrue: [| first |
			first := text at: start ifAbsent: [nil].
			(stream willJumpIfTrue or: [stream willJumpIfFalse]) ifTrue: [kind := #branch].
			(stream willStore and: [':_]' includes: first]) ifTrue: [kind := #store].
			(stream willReturn and: [first = $^]) ifTrue: [kind := #return].
			(method at: pc) = 143 ifTrue: [brackets addLast: start]].
		kind ifNotNil: [note value: kind value: -1 value: pc value: (start > 0 ifTrue: [lineAt value: start] ifFalse: [0])].
		stream interpretNextInstructionFor: InstructionClient new].
	brackets].
hasSource := [:method | method fileIndex > 0 and: [method methodClass name ~= #NotingEncoder]].
