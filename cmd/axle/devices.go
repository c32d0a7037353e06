package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/file/plaintext"
)

func devicesCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "devices",
		Short: "List the usable devices, and for the rest say why not and how to get them",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var list deviceList
			for _, info := range axle.Devices() {
				list = append(list, describeDevice(info))
			}
			return show(cmd, list)
		},
	}
}

type device struct {
	Spec              string   `json:"spec"`
	Usable            bool     `json:"usable"`
	Problem           string   `json:"problem,omitempty"`
	Name              string   `json:"name"`
	UUID              string   `json:"uuid,omitempty"`
	Driver            string   `json:"driver,omitempty"`
	GPU               bool     `json:"gpu"`
	Memory            int64    `json:"memory_bytes,omitempty"`
	MaxAllocation     int64    `json:"max_allocation_bytes,omitempty"`
	DTypes            []string `json:"dtypes,omitempty"`
	Features          []string `json:"features,omitempty"`
	FlushesSubnormals bool     `json:"flushes_subnormals"`
}

func describeDevice(info axle.DeviceInfo) device {
	d := device{
		Spec: info.Spec, Usable: info.Err == nil, Name: info.Name, UUID: info.UUID, Driver: info.Driver, GPU: info.GPU,
		Memory: info.Memory, MaxAllocation: info.MaxAllocation, Features: info.Features, FlushesSubnormals: info.FlushesSubnormals,
	}
	if info.Err != nil {
		d.Problem = strings.TrimPrefix(info.Err.Error(), "axle: ")
	}
	for _, dt := range info.DTypes {
		d.DTypes = append(d.DTypes, dt.String())
	}
	return d
}

type deviceList []device

func (list deviceList) text(w io.Writer) {
	for i, d := range list {
		if i > 0 {
			fmt.Fprintln(w)
		}
		fmt.Fprintln(w, strings.TrimSpace(d.Spec+"  "+plaintext.Message(d.Name)))
		line := func(label, value string) {
			if value != "" {
				fmt.Fprintf(w, "  %s\t%s\n", label, plaintext.Message(value))
			}
		}
		line("not usable", d.Problem)
		line("driver", d.Driver)
		line("uuid", d.UUID)
		if d.Memory > 0 {
			line("memory", formatBytes(d.Memory))
		}
		line("dtypes", strings.Join(d.DTypes, " "))
		line("features", strings.Join(d.Features, ", "))
	}
}
