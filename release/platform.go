package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

type platform struct{ os, arch string }

var (
	systems    = []string{"linux", "darwin"}
	processors = []string{"amd64", "arm64"}
)

func (p platform) String() string { return p.os + "/" + p.arch }

func parseTargets(list string) (targets []platform, _ error) {
	for _, text := range split(list) {
		system, processor, _ := strings.Cut(text, "/")
		if !slices.Contains(systems, system) || !slices.Contains(processors, processor) {
			return nil, fmt.Errorf("berth is built for linux and darwin, on amd64 and arm64, as in linux/amd64, and not for %q", text)
		}
		targets = append(targets, platform{system, processor})
	}
	if len(targets) == 0 {
		return nil, errors.New("name a platform, such as linux/amd64")
	}
	return targets, nil
}

func parseGuests(list string) (guests []platform, _ error) {
	for _, processor := range split(list) {
		if !slices.Contains(processors, processor) {
			return nil, fmt.Errorf("want amd64 or arm64, and not %q", processor)
		}
		guests = append(guests, platform{"linux", processor})
	}
	return guests, nil
}

func split(list string) []string {
	return slices.Compact(slices.Sorted(strings.FieldsFuncSeq(list, func(c rune) bool { return c == ',' })))
}
