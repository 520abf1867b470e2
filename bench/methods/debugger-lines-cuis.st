"Statements that set `answersFor` for bench/rig/debugger_lines.py, from Cuis's debugger map."
Utilities classPool at: #AuthorName put: 'st-spy'; at: #AuthorInitials put: 'st'.
answersFor := [:method :note | | map text lineAt stream brackets loopLines |
	map := method debuggerMap.
	text := map sourceText asString.
	lineAt := lineFinder value: text.
	brackets := OrderedCollection new.
	loopLines := OrderedCollection new.
	stream := InstructionStream on: method.
	[method isQuick or: [stream atEnd]] whileFalse: [| pc start isMapped kind line selector |
		pc := stream pc.
		start := (map rangeForPC: pc contextIsActiveContext: true) first.
		isMapped := map abstractSourceMap includesKey: (method abstractPCForConcretePC: pc).
		line := isMapped ifTrue: [lineAt value: start] ifFalse: [0].
		selector := stream selectorToSendOrSelf.
		kind := nil.
		stream willSend ifTrue: [kind := isMapped ifTrue: [#send] ifFalse: [#unmapped]].
		isMapped ifTrue: [| first |
			first := text at: start ifAbsent: [nil].
			"The map puts the hidden + of a to:do: on its closing bracket. The loop's own line is that of its hidden test."
			((#(<= >=) includes: selector) and: [first = $t]) ifTrue: [loopLines addLast: line].
			(selector == #+ and: [first ~= $+]) ifTrue: [kind := #step. line := loopLines removeLast].
			(stream willJumpIfTrue or: [stream willJumpIfFalse]) ifTrue: [kind := #branch].
			(stream willStore and: [first = $: or: [first = $_]]) ifTrue: [kind := #store].
			(stream willReturn and: [first = $^]) ifTrue: [kind := #return].
			(method at: pc) = 143 ifTrue: [brackets addLast: start]].
		kind ifNotNil: [note value: kind value: -1 value: pc value: line].
		stream interpretNextInstructionFor: InstructionClient new].
	brackets].
hasSource := [:method | method fileIndex > 0].
