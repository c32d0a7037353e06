package spirv

import "github.com/axle/axle/internal/compile/kernel"

// block is an open If, For or Loop.
type block struct {
	merge     id // the label after it
	otherwise id // an If's second label, until that is begun

	header, next id     // a loop's first label, and that of its back edge
	advance      func() // steps a For's counter
}

func (e *emitter) begin(label id) {
	e.code.put(opLabel, label)
	e.label = label
}

// jump ends the basic block with a branch to one label, and begins another.
func (e *emitter) jump(to, begin id) {
	e.code.put(opBranch, to)
	e.begin(begin)
}

// fork ends the basic block with a selection, and begins the branch taken where cond holds.
func (e *emitter) fork(cond, otherwise, merge id) {
	then := e.newID()
	e.code.put(opSelectionMerge, merge, 0)
	e.code.put(opBranchConditional, cond, then, otherwise)
	e.begin(then)
}

func (e *emitter) control(in *kernel.Instr) id {
	switch in.Op {
	case kernel.If:
		e.beginIf(e.arg(in, 0))
	case kernel.Else:
		b := &e.blocks[len(e.blocks)-1]
		e.jump(b.merge, b.otherwise)
		b.otherwise = 0
	case kernel.For:
		return e.beginFor(in)
	case kernel.Loop:
		e.beginLoop()
	case kernel.Break:
		loop := len(e.blocks) - 1
		for e.blocks[loop].header == 0 {
			loop--
		}
		stay := e.newID()
		e.fork(e.arg(in, 0), stay, stay)
		e.jump(e.blocks[loop].merge, stay)
	case kernel.End:
		e.end()
	}
	return 0
}

func (e *emitter) beginIf(cond id) {
	b := block{merge: e.newID(), otherwise: e.newID()}
	e.fork(cond, b.otherwise, b.merge)
	e.blocks = append(e.blocks, b)
}

func (e *emitter) beginLoop() *block {
	b := block{merge: e.newID(), header: e.newID(), next: e.newID()}
	e.jump(b.header, b.header)
	e.code.put(opLoopMerge, b.merge, b.next, 0)
	body := e.newID()
	e.jump(body, body)
	e.blocks = append(e.blocks, b)
	return &e.blocks[len(e.blocks)-1]
}

func (e *emitter) beginFor(in *kernel.Instr) id {
	typ := e.scalar(in.Type)
	counter := e.variable(storageFunction, typ)
	e.code.put(opStore, counter, e.arg(in, 0))
	b := e.beginLoop()
	i := e.op(opLoad, typ, counter)
	body := e.newID()
	e.code.put(opBranchConditional, e.less(in.Type, i, e.arg(in, 1)), body, b.merge)
	e.begin(body)
	b.advance = func() { e.code.put(opStore, counter, e.op(opIAdd, typ, i, e.arg(in, 2))) }
	return i
}

func (e *emitter) end() {
	b := e.blocks[len(e.blocks)-1]
	e.blocks = e.blocks[:len(e.blocks)-1]
	if b.header != 0 {
		e.jump(b.next, b.next)
		if b.advance != nil {
			b.advance()
		}
		e.jump(b.header, b.merge)
		return
	}
	if b.otherwise != 0 {
		e.jump(b.merge, b.otherwise)
	}
	e.jump(b.merge, b.merge)
}

// guarded runs body where guard holds, or everywhere if it is zero. The results, of type typ, are zero elsewhere.
func (e *emitter) guarded(guard, typ id, body func() []id) []id {
	if guard == 0 {
		return body()
	}
	before, merge := e.label, e.newID()
	e.fork(guard, merge, merge)
	results := body()
	inside := e.label
	e.jump(merge, merge)
	for i, r := range results {
		results[i] = e.op(opPhi, typ, r, inside, e.zero(typ), before)
	}
	return results
}
