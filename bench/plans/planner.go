package main

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/axle/axle/internal/compile"
	"github.com/axle/axle/internal/compile/graph"
	"github.com/axle/axle/internal/compile/hardware"
	"github.com/axle/axle/internal/compile/kernel"
	"github.com/axle/axle/internal/compile/kernel/kerneltest"
	"github.com/axle/axle/internal/compile/plan"
	"github.com/axle/axle/internal/compile/schedule"
	"github.com/axle/axle/internal/device/cpu/portable"
)

// heading starts the line that names a plan in a record.
const heading = "# "

var frontEndTarget = kerneltest.Target("AVX2")

// planner describes the plans for one target.
type planner struct {
	name    string
	target  *hardware.Target
	options compile.Options

	text         strings.Builder
	hashes       map[kernel.Key]string
	kernelFolder string
}

func newPlanners(kernelFolder string) (all []*planner) {
	add := func(name string, target *hardware.Target, noPrepack bool) {
		p := &planner{name: name, target: target, hashes: make(map[kernel.Key]string), kernelFolder: kernelFolder}
		p.options = compile.Options{NoPrepack: noPrepack, Options: schedule.Options{Tuner: p.describeCandidates, TunedFlops: 1 << 33}}
		all = append(all, p)
	}
	for _, t := range slices.Concat(kerneltest.Targets, kerneltest.MatrixTargets, kerneltest.PipelineTargets) {
		add(t.Name, &t.Target, false)
	}
	add("the interpreter", portable.Target(), false)
	add("AVX-512, short of memory", kerneltest.Target("AVX-512"), true)
	return all
}

func (p *planner) describe(ctx context.Context, g *graph.Graph) string {
	p.text.Reset()
	p.options.Memo = schedule.NewMemo() // one that lasted would hide a tuner's candidates from all programs but the first
	switch pl, host, err := compile.Compile(ctx, g, p.target, p.options); {
	case err != nil:
		return fmt.Sprintln("error:", err)
	case host != nil:
		p.describeHostProgram(host)
	default:
		p.describePlan(pl)
	}
	return p.text.String()
}

func (p *planner) describeHostProgram(f *plan.HostProgram) {
	for _, step := range f.Steps {
		fmt.Fprintln(&p.text, "host step", step.Out, "of", step.In, "trips", step.Trips, "last", step.Last, "dead", step.Dead)
		if step.Plan != nil {
			p.describePlan(step.Plan)
		}
		for _, body := range step.Bodies {
			p.describeHostProgram(body)
		}
	}
	fmt.Fprintln(&p.text, "return", f.Outputs)
}

func (p *planner) describePlan(pl *plan.Plan) {
	fmt.Fprintln(&p.text, "slots", pl.Slots, "inputs", pl.Inputs, "outputs", pl.Outputs, "control", pl.Control, pl.MaxPace)
	for _, s := range pl.Steps {
		p.describeStep(s)
	}
}

func (p *planner) describeCandidates(candidates []plan.Step, sizes []int) int {
	fmt.Fprintf(&p.text, "%d candidates on %v\n", len(candidates), sizes)
	for _, s := range candidates {
		p.describeStep(s)
	}
	return 0
}

func (p *planner) describeStep(s plan.Step) {
	fmt.Fprint(&p.text, "step on ", s.Buffers, " once ", s.Const, " bytes ", s.Bytes)
	if s.Kernel != nil {
		fmt.Fprint(&p.text, " flops ", s.Flops, " groups ", s.Groups, " params ", s.Params, " dataflow ", p.hash(s.Kernel))
	}
	p.text.WriteByte('\n')
}

// codeMark comes before the hash of a kernel's exact code, which ends its line.
const codeMark = " code "

// hash identifies a kernel without its dead code: first by what it computes, and then by its very instructions.
func (p *planner) hash(k *kernel.Kernel) string {
	key := k.Key()
	if p.hashes[key] == "" {
		k = kernel.Optimise(k)
		exact := k.Key()
		p.hashes[key] = fmt.Sprintf("%x%s%x", dataflowHash(k), codeMark, exact[:8])
		if p.kernelFolder != "" {
			if err := os.WriteFile(filepath.Join(p.kernelFolder, fmt.Sprintf("%x", exact[:8])), []byte(k.String()), 0o600); err != nil {
				log.Fatal(err)
			}
		}
	}
	return p.hashes[key]
}

// dataflowHash is equal for kernels that differ only in where they compute pure values, and in the order of an integer sum.
func dataflowHash(k *kernel.Kernel) []byte {
	whole, one := sha256.New(), fnv.New64a()
	_, _ = fmt.Fprintf(whole, "%v %v %v", k.Lanes, k.Params, k.Mems)
	values, effects := make([]uint64, len(k.Body)), uint64(0)
	var text []byte
	var args []uint64
	for v, in := range k.Body {
		text = binary.AppendUvarint(append(text[:0], byte(in.Op), byte(in.Type)), in.Imm)
		args = args[:0]
		for _, arg := range in.Args {
			args = append(args, values[arg])
		}
		if in.Op == kernel.Add && in.Type.IsInt() {
			slices.Sort(args)
		}
		for _, arg := range args {
			text = binary.LittleEndian.AppendUint64(text, arg)
		}
		if !in.Op.Pure() {
			effects++
			text = binary.AppendUvarint(text, effects)
			whole.Write(text)
		}
		one.Reset()
		one.Write(text)
		values[v] = one.Sum64()
	}
	return whole.Sum(nil)[:8]
}
