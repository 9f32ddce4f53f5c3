package command

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/server/internal/comment"
)

// terraformFlags are the names of what stack.Flags can hold.
var terraformFlags = []string{"target", "replace", "var", "var-file", "destroy", "refresh", "refresh-only", "parallelism"}

func allowedFlags() comment.Markdown {
	spelled := make([]string, len(terraformFlags))
	for i, name := range terraformFlags {
		spelled[i] = "-" + name
	}
	return comment.CodeList(spelled, len(spelled))
}

// readTerraformFlags reads all that follows "--". Its hints repeat nothing but
// the names of flags, since any other word may be part of a variable's value.
func readTerraformFlags(flags *stack.Flags, args *arguments) error {
	for len(*args) > 0 {
		o, isOption := readOption(args.take().text)
		switch {
		case !isOption:
			return hint("A word after `--` is neither a flag nor a flag's value. Put a value that has spaces in quotes.")
		case slices.Contains([]string{"p", "project", "d", "dir", "w", "workspace"}, o.name):
			return hint("%s picks stacks. Put it before `--`.", o.echo())
		case isTypo(o.name, jobsOption):
			return hint("`--jobs` is Sluice's own option, not a Terraform flag. Put it before `--`.")
		case !slices.Contains(terraformFlags, o.name):
			return hint("The Terraform flag %s is not allowed. Leave it out; the allowed ones are %s.", o.echo(), allowedFlags())
		}
		if err := setTerraformFlag(flags, o, args); err != nil {
			return err
		}
	}
	return nil
}

func setTerraformFlag(flags *stack.Flags, o option, args *arguments) (err error) {
	switch o.name {
	case "destroy":
		flags.Destroy, err = args.switchOf(o)
		return err
	case "refresh-only":
		flags.RefreshOnly, err = args.switchOf(o)
		return err
	case "refresh":
		refresh, err := args.switchOf(o)
		flags.NoRefresh = !refresh
		return err
	}

	value, err := args.valueOf(o)
	if err != nil {
		return err
	}
	switch o.name {
	case "target":
		flags.Targets = append(flags.Targets, value)
		return checkAddress(o, value)
	case "replace":
		flags.Replace = append(flags.Replace, value)
		return checkAddress(o, value)
	case "var":
		name, content, assigned := strings.Cut(value, "=")
		if !assigned || !hclsyntax.ValidIdentifier(name) {
			return hint("`-var` needs a variable's name and its value. Write it as `-var name=value`.")
		}
		flags.Vars = append(flags.Vars, stack.Setting{Name: name, Value: content})
	case "var-file":
		if path.IsAbs(value) || strings.HasPrefix(value, "~") {
			return hint("`-var-file` must name a file in the repository. Give its path from the stack's directory.")
		}
		flags.VarFiles = append(flags.VarFiles, value)
	case "parallelism":
		if flags.Parallelism, err = strconv.Atoi(value); err != nil || flags.Parallelism < 1 {
			return hint("`-parallelism` needs a whole number from 1 up. Write it as `-parallelism=10`.")
		}
	}
	return nil
}

// switchOf takes the value of a flag that is true when it has none.
func (a *arguments) switchOf(o option) (bool, error) {
	isSwitch := func(s string) bool { return strings.EqualFold(s, "true") || strings.EqualFold(s, "false") }
	value := "true"
	switch {
	case o.hasValue:
		value = o.value
	case len(*a) > 0 && isSwitch((*a)[0].text):
		value = a.take().text
	}
	if !isSwitch(value) {
		return false, hint("%s can only be `true` or `false`. Give it one of those.", o.echo())
	}
	return strings.EqualFold(value, "true"), nil
}

func checkAddress(o option, address string) error {
	steps, problems := hclsyntax.ParseTraversalAbs([]byte(address), "", hcl.InitialPos)
	if problems.HasErrors() || len(steps) < 2 {
		return hint("%s needs the address of a resource or module. Write it like `module.db` or `aws_instance.web[\"a\"]`.", o.echo())
	}
	return nil
}

// checkTogether refuses choices that contradict each other, before any stack is planned.
func checkTogether(flags stack.Flags) error {
	var first, second comment.Markdown
	switch {
	case flags.Jobs && flags.Destroy:
		first, second = "`--jobs`", "`-destroy`"
	case flags.Jobs && flags.RefreshOnly:
		first, second = "`--jobs`", "`-refresh-only`"
	case flags.Destroy && flags.RefreshOnly:
		first, second = "`-destroy`", "`-refresh-only`"
	case flags.Destroy && len(flags.Replace) > 0:
		first, second = "`-destroy`", "`-replace`"
	case flags.RefreshOnly && len(flags.Replace) > 0:
		first, second = "`-refresh-only`", "`-replace`"
	case flags.RefreshOnly && flags.NoRefresh:
		first, second = "`-refresh-only`", "`-refresh=false`"
	default:
		return nil
	}
	return hint("%s and %s cannot be used together. Leave one of them out.", first, second)
}
