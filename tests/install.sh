# Shared by tests/run and tests/bench. Source it from the root of the repository.

CLAUDE_VERSION=2.1.358
TOOLS=${CARGO_TARGET_DIR:-$PWD/target}/tools

# Each is a Debian package and, after the colon, a command that it provides.
TEST_PACKAGES=(
    git:git python3:python3 npm:npm iproute2:ip procps:ps xvfb:Xvfb xdotool:xdotool xclip:xclip x11-xkb-utils:setxkbmap
    libx11-xcb1: libxcursor1: libxi6: libxkbcommon-x11-0: libfontconfig1: libvulkan1: mesa-vulkan-drivers:
)

install_packages() {
    local entry package command missing=() root=()
    for entry in "$@"; do
        package=${entry%:*} command=${entry#*:}
        if [[ -n $command ]]; then
            PATH=$PATH:/usr/sbin command -v "$command" >/dev/null || missing+=("$package")
        elif command -v dpkg-query >/dev/null; then
            [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
        fi
    done
    ((${#missing[@]})) || return 0
    if ! command -v apt-get >/dev/null; then
        echo "Install what Debian calls: ${missing[*]}. The window also needs a Vulkan driver." >&2
        return 1
    fi
    ((EUID == 0)) || root=(sudo)
    "${root[@]}" apt-get update -qq
    "${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

install_claude() {
    local folder=$TOOLS/claude-$CLAUDE_VERSION
    if [[ ! -x $folder/bin/claude ]]; then
        mkdir -p "$folder/bin"
        npm install --prefix "$folder" --ignore-scripts --no-audit --no-fund "@anthropic-ai/claude-code@$CLAUDE_VERSION"
        # The program itself is in the package for this platform.
        local programs=("$folder"/node_modules/@anthropic-ai/claude-code-*/claude)
        ln -sf "${programs[0]}" "$folder/bin/claude"
    fi
    export BRIDGEVIEW_TEST_CLAUDE=$folder/bin/claude
}

# Runs a command with loopback as its only network, where such a namespace can be made.
isolated() {
    local unshare=(unshare --net)
    ((EUID == 0)) || unshare+=(--map-root-user)
    if "${unshare[@]}" true 2>/dev/null; then
        "${unshare[@]}" sh -c 'PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"' sh "$@"
    else
        echo "No network namespace can be made here. Agent CLIs still get only a mock's address." >&2
        "$@"
    fi
}
