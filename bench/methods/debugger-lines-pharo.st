"Statements that set `answersFor` for bench/rig/debugger_lines.py, from Pharo's debugger map."
answersFor := [:method :note | | lineAt brackets visit |
	lineAt := lineFinder value: method sourceCode.
	brackets := OrderedCollection new.
	visit := [:code | | block stream |
		block := brackets size.
		stream := InstructionStream on: code.
		[method isQuick or: [stream atEnd]] whileFalse: [| pc node start kind literal |
			pc := stream pc.
			node := code sourceNodeForPC: pc.
			start := (code rangeForPC: pc) first.
			kind := nil.
			stream willSend ifTrue: [kind := #send].
			stream willStore & node isAssignment ifTrue: [kind := #store. start := node assignment].
			stream willReturn & node isReturn ifTrue: [kind := #return].
			literal := stream interpretNextInstructionFor: MessageCatcher new.
			(literal selector beginsWith: 'jump:if:') ifTrue: [kind := #branch].
			kind ifNotNil: [note value: kind value: block value: pc value: (lineAt value: start)].
			(#(pushConstant: pushFullClosure:numCopied:receiverOnStack:ignoreOuterContext:) includes: literal selector) ifTrue: [
				literal := literal arguments first.
				literal isBlock ifTrue: [literal := literal compiledBlock].
				(literal isKindOf: CompiledBlock) ifTrue: [
					brackets addLast: (node isReturn ifTrue: [node value] ifFalse: [node]) left.
					visit value: literal]]]].
	visit value: method.
	brackets].
hasSource := [:method | method sourcePointer > 0].
