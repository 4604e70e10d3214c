package testlab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// BuildDotnet builds native/dotnet/Verbena.slnx, once, and returns a program that runs one
// of its projects, such as "Analysis".
func (l *Lab) BuildDotnet(t testing.TB, project string) string {
	t.Helper()
	dotnet, library := dotnetPath(t), filepath.Join(l.Prefix(t), "lib/libverbena.so.1")
	artifacts := l.buildOnce(t, "artifacts", []string{"dotnet build"}, func(out string) error {
		dir := filepath.Dir(out)
		// An empty folder is the only source of packages. Analyzers would take most of the time.
		build := exec.Command(dotnet, "build", "native/dotnet/Verbena.slnx", "--disable-build-servers",
			"-c", "Release", "-m:1", "--source", dir, "--artifacts-path", out, "-p:VerbenaLibrary="+library,
			"-p:RunAnalyzers=false", "-p:UseAppHost=false", "-consoleLoggerParameters:ErrorsOnly")
		return l.runInModule(build, dotnetEnv(dir, dotnet)...)
	})
	return l.buildOnce(t, project, []string{"dotnet", project}, func(out string) error {
		assembly := filepath.Join(artifacts, "bin", project, "release", project+".dll")
		script := fmt.Sprintf("#!/bin/sh\nDOTNET_EnableDiagnostics=0 exec '%s' '%s' \"$@\"\n", dotnet, assembly)
		return os.WriteFile(out, []byte(script), 0o755)
	})
}

// WithDotnet gives a command the .NET SDK, with home as the only place that it writes to.
func WithDotnet(t testing.TB, cmd Command, home string) Command {
	t.Helper()
	return cmd.WithEnv(dotnetEnv(home, dotnetPath(t))...)
}

func dotnetPath(t testing.TB) string {
	t.Helper()
	path, err := exec.LookPath("dotnet")
	if err != nil {
		t.Fatalf("testlab: put the .NET 10 SDK's dotnet on PATH: %v", err)
	}
	path, err = filepath.EvalSymlinks(path)
	check(t, err)
	return path
}

func dotnetEnv(home, dotnet string) []string {
	root := filepath.Dir(dotnet)
	return []string{
		"PATH=" + root + ":" + os.Getenv("PATH"), "DOTNET_ROOT=" + root, "DOTNET_CLI_HOME=" + home,
		"NUGET_PACKAGES=" + filepath.Join(home, "packages"), "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1",
		"DOTNET_CLI_TELEMETRY_OPTOUT=1", "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1", "DOTNET_NOLOGO=1",
		"DOTNET_GENERATE_ASPNET_CERTIFICATE=false", "DOTNET_TieredPGO=0", "DOTNET_gcServer=0",
	}
}
