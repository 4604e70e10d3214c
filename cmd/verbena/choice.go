package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// A choice is a flag that takes one of a few words.
type choice[T ~string] struct {
	value *T
	words []string
}

// addChoiceFlag adds a flag, with completion, whose default is the first option.
func addChoiceFlag[T ~string](cmd *cobra.Command, value *T, name, usage string, options ...T) {
	flag := choice[T]{value: value}
	for _, option := range options {
		flag.words = append(flag.words, string(option))
	}
	*value = options[0]
	cmd.Flags().Var(flag, name, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(flag.words, cobra.ShellCompDirectiveNoFileComp))
}

func (c choice[T]) String() string { return string(*c.value) }
func (c choice[T]) Type() string   { return strings.Join(c.words, "|") }

func (c choice[T]) Set(text string) error {
	word := strings.ToLower(strings.TrimSpace(text))
	if !slices.Contains(c.words, word) {
		return fmt.Errorf("choose one of %s", strings.Join(c.words, ", "))
	}
	*c.value = T(word)
	return nil
}
