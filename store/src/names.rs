//! Adjective-noun names for agents.

const ADJECTIVES: &str = "Able Agile Airy Amber Ample Azure Balmy Bold Brave Breezy Bright Brisk Calm Candid Civil \
    Clear Clever Coral Cosy Crisp Dapper Deft Eager Early Earnest Even Fair Fleet Fond Frank Fresh Gentle Glad Golden \
    Grand Handy Hardy Hazel Hearty Humble Ivory Jade Jolly Keen Kind Level Light Lively Loyal Lucid Lucky Mellow Merry \
    Mild Misty Modest Neat Nimble Noble Olive Patient Plucky Polite Proud Quick Quiet Rapid Rosy Rustic Sharp Silver \
    Snowy Solid Spry Steady Sunny Swift Tidy Vivid Warm";

const NOUNS: &str = "Acorn Alder Anchor Aspen Atoll Badger Basin Beacon Birch Bison Bluff Brook Cairn Canyon Cedar \
    Cliff Clover Comet Cove Crane Creek Delta Dune Egret Elm Ember Falcon Fern Finch Fjord Forest Gale Geyser Glade \
    Grove Gull Harbor Heath Heron Hill Inlet Island Juniper Kestrel Lagoon Lantern Lark Lynx Maple Marsh Meadow Mesa \
    Moss Oak Orchard Otter Owl Pebble Pine Plover Pond Prairie Quartz Raven Reef Ridge River Robin Sail Shore Spruce \
    Summit Tern Thistle Tide Tundra Valley Walnut Willow Wren";

fn all() -> Vec<String> {
    ADJECTIVES
        .split(' ')
        .flat_map(|adjective| NOUNS.split(' ').map(move |noun| format!("{adjective}{noun}")))
        .collect()
}

/// Returns a random unused name. Once all are taken, a number is appended.
pub fn pick(is_taken: impl Fn(&str) -> bool) -> String {
    let mut names = all();
    fastrand::shuffle(&mut names);
    let numbered = (2..).flat_map(|round: u32| names.iter().map(move |name| format!("{name}{round}")));
    names.iter().cloned().chain(numbered).find(|name| !is_taken(name)).expect("the rounds never end")
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn there_are_over_five_thousand_names_and_more_when_they_run_out() {
        let names: HashSet<_> = all().into_iter().collect();
        assert_eq!(names.len(), 6400);
        assert_eq!(pick(|name| name != "CalmHarbor"), "CalmHarbor");
        assert!(pick(|name| names.contains(name)).ends_with('2'));
    }
}
